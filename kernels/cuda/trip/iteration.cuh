/// One iteration of a warp: some whole groups go from their members to their gradients, a member in each
/// thread. The formulas, the screening and the statuses are those of the separate steps.
#pragma once

#include <algorithm>
#include <new>
#include <type_traits>

#include "kernels/cuda/trip/segment.cuh"
#include "kernels/patterns/fold/angles.hpp"
#include "kernels/patterns/fold/round_trip.hpp"
#include "kernels/patterns/fold/warp_trip.hpp"

namespace fusegrad::kernels {

/// The shared memory of one warp. Each thread has a slot, which holds its estimate, then its member while the
/// registers serve the group, and then its gradients.
template <class Real, int D>
struct TripSlots {
  static constexpr std::size_t kSlotBytes =
      std::max({D * (sizeof(double) + D * sizeof(Real)), sizeof(Disagreement::Member<Real, Fixed<D>>),
                sizeof(Moments::Member<Real, Fixed<D>>)});
  /// An odd pitch puts the slots in different banks.
  static constexpr unsigned kPitch = ((kSlotBytes + sizeof(double) - 1) / sizeof(double)) | 1;

  double slots[kWarpSize][kPitch];
  Index members[kWarpSize];

  template <class Value>
  FUSEGRAD_KERNEL Value* vector(int lane) {
    return reinterpret_cast<Value*>(slots[lane]);
  }
  FUSEGRAD_KERNEL Real* matrix(int lane) { return reinterpret_cast<Real*>(slots[lane] + D); }
};

/// `Cost` is `Nll` for the main job, whose kernel holds only what it needs, or else `DirectCosts`. That takes
/// every method and every kind of loss.
template <class Cost, class Real, int D>
class TripIteration {
 public:
  /// What a thread has. One that does not work takes a harmless member through the same steps, alone.
  struct Place {
    Index member;
    Index group;
    Segment segment;
    bool works;
  };

  FUSEGRAD_KERNEL TripIteration(const WarpTrip<Real>& job, TripSlots<Real, D>& shared, const Place& place)
      : job_(job), shared_(shared), place_(place), working_(__ballot_sync(kWholeWarp, place.works)) {}

  FUSEGRAD_KERNEL void run() const {
    load();
    const Fused fused = by_method([&](const auto& method) { return fuse(method); });
    const Evaluation<Real, Dim> loss = loss_at(fused);
    __syncwarp();  // Which also keeps the compiler from holding the member in registers meanwhile
    by_method([&](const auto& method) { pull_back(method, fused, loss); });
    __syncwarp();
    move<false>(shared_.template vector<Real>(first()), job_.out.grad_mean, D);
    move<false>(shared_.matrix(first()), job_.out.grad_cov, D * D);
    __syncwarp();
  }

 private:
  using Dim = Fixed<D>;
  using Fused = FusedEstimate<Real, Dim>;
  template <class Method>
  using Member = typename Method::template Member<Real, Dim>;

  static constexpr bool kTakesAnyLoss = std::is_same_v<Cost, DirectCosts<AtEstimate>>;

  template <class Action>
  // NOLINTNEXTLINE(modernize-use-nodiscard): it may be void.
  FUSEGRAD_KERNEL auto by_method(const Action& action) const {
    if constexpr (kTakesAnyLoss) {
      if (!job_.inverts) return action(job_.moments);
      if (job_.loss == Loss::disagreement) return action(Disagreement{job_.information});
    }
    return action(job_.information);
  }

  /// The threads that work are consecutive.
  [[nodiscard]] FUSEGRAD_KERNEL int first() const { return __ffs(static_cast<int>(working_)) - 1; }

  template <bool Load, class Value, class Global>
  FUSEGRAD_KERNEL void move(Value* near, Global* array, unsigned size) const {
    if (array == nullptr) return;
    const SharedRows<Value> rows{near, TripSlots<Real, D>::kPitch * (std::is_same_v<Value, float> ? 2 : 1),
                                 static_cast<unsigned>(__popc(working_)), size};
    const Index* members = shared_.members + first();
    if (job_.members.groups.order == nullptr)
      return rows.template copy_block<Load>(array + std::size_t{size} * members[0]);
    rows.template copy<Load>([&](unsigned k, unsigned row) {
      return array + std::size_t{size} * members[row] + (k - row * size);
    });
  }

  FUSEGRAD_KERNEL void load() const {
    const int lane = lane_in_warp();
    shared_.members[lane] = place_.member;
    __syncwarp();
    move<true>(shared_.template vector<double>(first()), job_.members.rows.mean, D);
    move<true>(shared_.matrix(first()), job_.members.rows.cov, D * D);
    __pipeline_commit();
    if (!place_.works) {
      FUSEGRAD_FOR(k, 0, D) shared_.template vector<double>(lane)[k] = 0;
      FUSEGRAD_FOR(k, 0, D * D) shared_.matrix(lane)[k] = k % (D + 1) == 0 ? 1 : 0;
    }
    __pipeline_wait_prior(0);
    __syncwarp();
  }

  template <class Method>
  [[nodiscard]] FUSEGRAD_KERNEL Fused fuse(const Method& method) const {
    const int lane = lane_in_warp();
    const EstimateRows<Real> own{shared_.template vector<double>(lane), shared_.matrix(lane), 0, 0};
    Member<Method> member(method, load_screened<Real, Method::kInvertsMembers>(own, {0}, Dim(D)));
    if (job_.members.admitted && place_.works)
      member.status = first_fault(gather<Real>(job_.members.status, {place_.member}), member.status);
    const bool used = is_ok(member.status);
    if (!used) member.clear(true);

    __syncwarp();  // The slot changes its type.
    auto& waiting = *new (shared_.slots[lane]) Member<Method>(member);
    if (job_.unwraps) {
      unwrap<Method>(waiting, used);
      member.centre = waiting.centre;
    }
    auto total = summary(method, member);
    return finish_group(method.fused(total), total.count, job_.is_angle);
  }

  [[nodiscard]] FUSEGRAD_KERNEL auto summary(const InformationSum& /*method*/,
                                             const Member<InformationSum>& own) const {
    return summary_of(place_.segment, own, is_ok(own.status));
  }

  /// These members are cheap, so each thread merges them in the order of `Fold`. A scatter that is nearly
  /// singular would magnify the rounding of any other order.
  [[nodiscard]] FUSEGRAD_KERNEL auto summary(const Moments& method, const Member<Moments>& /*own*/) const {
    Moments::Summary<Real, Dim> total(Dim{D});
    __syncwarp();
    FUSEGRAD_ROLLED for (int k = 0; k < place_.segment.size(); ++k)
        method.merge(total, parked<Moments>(place_.segment.head() + k));
    return total;
  }

  template <class Method>
  [[nodiscard]] FUSEGRAD_KERNEL const Member<Method>& parked(int lane) const {
    return *reinterpret_cast<const Member<Method>*>(shared_.slots[lane]);
  }

  /// As `Directions` and `Unwrap` do.
  template <class Method>
  FUSEGRAD_KERNEL void unwrap(Member<Method>& member, bool used) const {
    FUSEGRAD_ROLLED for (int axis = 0; axis < D; ++axis) {
      if (job_.is_angle[axis] == 0) continue;
      double weight = used ? 1 : 0;
      if constexpr (Method::kInvertsMembers)
        weight = angle_weight(AngleWeights::information, member.centre_variance[axis]);
      const double angle = weight > 0 ? member.centre[axis] : 0;
      Vector<double, Fixed<2>> direction(Fixed<2>(2));
      direction[0] = weight * std::sin(angle);
      direction[1] = weight * std::cos(angle);
      place_.segment.sum(direction);
      member.centre[axis] -= whole_turns(angle - std::atan2(direction[0], direction[1]));
    }
  }

  [[nodiscard]] FUSEGRAD_KERNEL Evaluation<Real, Dim> loss_at(const Fused& fused) const {
    if constexpr (kTakesAnyLoss) {
      if (job_.loss == Loss::given) return job_.given.template load<Real>({place_.group}, Dim(D));
      if (job_.loss == Loss::disagreement) return value_alone(Disagreement::term_of_group(fused), Dim(D));
    }
    return cost_of_fused_as<Cost, Real, Dim>(job_.cost, {place_.group}, fused, nullptr);
  }

  template <class Method>
  FUSEGRAD_KERNEL void pull_back(const Method& method, const Fused& fused,
                                 const Evaluation<Real, Dim>& loss) const {
    const int lane = lane_in_warp();
    const Member<Method> member = parked<Method>(lane);
    __syncwarp();  // The slot changes its type.
    const Rows<Real> row{place_.member};
    const Rows<Real> group{place_.group};
    const auto in = membership(row, group, member.centre, fused);
    Evaluation<Real, Dim> result = method.pull_back(member, in, loss);
    if constexpr (std::is_same_v<Method, Disagreement>) {
      Vector<Real, Fixed<1>> summands(Fixed<1>(1),
                                      is_ok(member.status) ? method.term_of_member(member, in) : Real{});
      place_.segment.sum(summands);
      result.value += summands[0];
    }
    if (!place_.works) return;
    const GradientRows<Real>& out = job_.out;
    const GradientRows<Real> own{out.value != nullptr ? out.value + place_.member : nullptr,
                                 out.grad_mean != nullptr ? shared_.template vector<Real>(lane) : nullptr,
                                 out.grad_cov != nullptr ? shared_.matrix(lane) : nullptr,
                                 out.status + place_.member};
    store_gradients(own, {0}, first_fault(member.status, fused.status), result);
  }

  const WarpTrip<Real>& job_;
  TripSlots<Real, D>& shared_;
  Place place_;
  unsigned working_;
};

}  // namespace fusegrad::kernels
