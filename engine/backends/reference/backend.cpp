#include "engine/backends/reference/backend.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <span>
#include <utility>

#include "engine/backends/reference/maths.hpp"
#include "fusegrad/cost.hpp"

namespace fusegrad::engine {
namespace {

using reference::Fault;
using reference::Gaussian;
using reference::Number;

template <class Real>
constexpr reference::Limits kLimits{.unit_roundoff = std::numeric_limits<Real>::epsilon() / 2,
                                    .largest = std::numeric_limits<Real>::max()};

template <class Real>
Gaussian read(const kernels::EstimateRows<Real>& rows, Index row, int dim) {
  Gaussian gaussian{.mean = reference::Vector(dim), .cov = reference::Matrix(dim, dim)};
  std::copy_n(rows.mean + row * rows.mean_stride, dim, gaussian.mean.data());
  std::copy_n(rows.cov + row * rows.cov_stride, dim * dim, gaussian.cov.data());
  return gaussian;
}

/// One row of an output array.
template <class Real>
class Output {
 public:
  Output(Real* base, std::size_t row, int size) : values_(base + row * size, size) {}

  void blank() const { std::ranges::fill(values_, std::numeric_limits<Real>::quiet_NaN()); }

  void write(const Number* from) const {
    for (Real& value : values_) {
      if (!(std::abs(*from) <= std::numeric_limits<Real>::max())) throw Fault{Status::not_finite};
      value = static_cast<Real>(*from++);
    }
  }

 private:
  std::span<Real> values_;
};

/// Runs `work`, and blanks the outputs if it finds a fault.
template <class Work, class... Outputs>
Status attempt(const Work& work, const Outputs&... outputs) {
  try {
    work();
    return Status::ok;
  } catch (const Fault& fault) {
    (outputs.blank(), ...);
    return fault.reason;
  }
}

template <class Real>
void run(const CostJob<Real>& job) {
  for (Index row = 0; row < job.count; ++row) {
    const Output value(job.value, row, 1);
    const Output grad_mean(job.grad_mean, row, job.dim);
    const Output grad_cov(job.grad_cov, row, job.dim * job.dim);
    const auto evaluate = [&] {
      const Index target_row = job.target_index != nullptr ? job.target_index[row] : row;
      const Gaussian estimate = reference::screen(read(job.estimates, row, job.dim), false);
      const Gaussian target = reference::screen(read(job.targets, target_row, job.dim), false);
      const auto result = reference::evaluate(costs()[job.cost].name, estimate, target, kLimits<Real>);
      const reference::Matrix symmetric = (result.grad_cov + result.grad_cov.transpose()) / 2;
      value.write(&result.value);
      grad_mean.write(result.grad_mean.data());
      grad_cov.write(symmetric.data());
    };
    job.status[row] = attempt(evaluate, value, grad_mean, grad_cov);
  }
}

template <class Real>
void run(const FuseJob<Real>& job) {
  for (Index id = 0; id < job.groups.count; ++id) {
    const std::span members(job.groups.order + job.groups.offsets[id],
                            job.groups.order + job.groups.offsets[id + 1]);
    reference::Group group(job.rule, kLimits<Real>);
    for (const Index member : members) {
      job.member_status[member] = attempt([&] { group.add(read(job.members, member, job.dim)); });
    }
    const Output mean(job.mean, id, job.dim);
    const Output cov(job.cov, id, job.dim * job.dim);
    const auto fuse = [&] {
      const Gaussian fused = group.fused();
      mean.write(fused.mean.data());
      cov.write(fused.cov.data());
    };
    job.status[id] = attempt(fuse, mean, cov);
    job.count[id] = job.status[id] == Status::ok ? group.size() : 0;
    for (const Index member : members) {
      if (job.member_status[member] == Status::ok) job.member_status[member] = job.status[id];
    }
  }
}

class ReferenceBackend final : public Backend {
 public:
  [[nodiscard]] std::string describe() const override { return "Eigen in long double, one item at a time"; }

  [[nodiscard]] Index newest(const NewestJob& job) const override {
    const auto age = [&](Index i) {
      return std::pair(job.epoch != nullptr ? job.epoch[i] : 0, job.counter[i]);
    };
    std::map<std::pair<Index, Index>, Index> position;
    for (Index message = 0; message < job.count; ++message) {
      const auto [entry, is_new] = position.try_emplace({job.sender[message], job.object[message]},
                                                        static_cast<Index>(position.size()));
      Index& kept = job.kept[entry->second];
      if (is_new || age(message) > age(kept)) kept = message;
    }
    return static_cast<Index>(position.size());
  }

  void group(const Groups& groups) const override {
    const std::span order(groups.order, groups.member_count);
    const auto group_of = [&](Index member) { return groups.group_of[member]; };
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, group_of);
    for (Index id = 0; id <= groups.count; ++id) {
      groups.offsets[id] =
          static_cast<Index>(std::ranges::lower_bound(order, id, {}, group_of) - order.begin());
    }
  }

  void fuse(const InEitherPrecision<FuseJob>& job) const override {
    std::visit([](const auto& typed) { run(typed); }, job);
  }

  void evaluate(const InEitherPrecision<CostJob>& job) const override {
    std::visit([](const auto& typed) { run(typed); }, job);
  }
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend() { return std::make_unique<ReferenceBackend>(); }

}  // namespace fusegrad::engine
