#include <array>
#include <map>
#include <vector>

#include "engine/backends/reference/group.hpp"
#include "engine/backends/reference/item.hpp"
#include "engine/execute/call.hpp"
#include "engine/memory/process.hpp"

namespace fusegrad::engine::reference {
namespace {

template <class Real>
class GroupRun {
 public:
  GroupRun(const kernels::FoldJob<Real>& job, Index id)
      : job_(job),
        id_(id),
        group_(read_members(), job.fusion, job.screen, kLimits<Real>, job.partial, job.robust) {}

  void run() {
    if (job_.of_members.nis != nullptr || job_.of_members.dof != nullptr) write_distances();
    const Status status = write_fused();
    for (int place = 0; const Index member : members_) {
      const Status own = group_.status(place) != Status::ok ? group_.status(place) : status;
      if (job_.of_members.status != nullptr) job_.of_members.status[member] = own;
      if (job_.of_members.weight != nullptr)
        job_.of_members.weight[member] = own == Status::ok ? static_cast<double>(group_.weight(place)) : 0;
      ++place;
    }
    if (job_.loss != kernels::Loss::none) write_gradients(status);
  }

 private:
  std::vector<Group::Given> read_members() {
    const kernels::Operand means{const_cast<double*>(job_.members.mean), job_.members.mean_stride};
    const kernels::Operand covs{const_cast<Real*>(job_.members.cov), job_.members.cov_stride};
    std::vector<Group::Given> all;
    for (Index at = job_.groups.offsets[id_]; at < job_.groups.offsets[id_ + 1]; ++at) {
      const Index member = members_.emplace_back(job_.groups.member_at(at));
      all.push_back(
          {{read<double>(means, member, job_.dim, 1), read<Real>(covs, member, job_.dim, job_.dim)}});
      if (job_.member_weight != nullptr) all.back().weight = job_.member_weight[member];
    }
    return all;
  }

  void write_distances() {
    for (int place = 0; const Index member : members_) {
      const Group::Distance distance = group_.status(place) == Status::ok
                                           ? group_.distance_from_others(place)
                                           : Group::Distance{std::numeric_limits<Number>::quiet_NaN(), 0};
      if (job_.of_members.nis != nullptr) job_.of_members.nis[member] = static_cast<Real>(distance.squared);
      if (job_.of_members.dof != nullptr) job_.of_members.dof[member] = distance.dof;
      ++place;
    }
  }

  Status write_fused() {
    const kernels::FusedRows<Real>& out = job_.fused;
    const std::array outputs{Output(out.mean, id_, job_.dim), Output(out.cov, id_, job_.dim * job_.dim)};
    const Status status = attempt(
        [&] {
          group_.fuse();
          const Vector mean = group_.centre() + group_.offset();
          if (!(group_.cov().cwiseAbs().maxCoeff() <= kLimits<Real>.largest)) throw Fault{Status::not_finite};
          fused_ = {mean.cast<double>().cast<Number>(), group_.cov()};
          remainder_ = group_.centre() - fused_.mean + group_.offset();
          outputs[0].write(fused_.mean.data());
          outputs[1].write(fused_.cov.data());
          Output(out.remainder, id_, job_.dim).write(remainder_.data());
        },
        outputs);
    if (out.status != nullptr) out.status[id_] = status;
    if (out.agreement != nullptr)
      out.agreement[id_] = status == Status::ok ? static_cast<Real>(group_.agreement())
                                                : std::numeric_limits<Real>::quiet_NaN();
    if (out.count != nullptr) out.count[id_] = status == Status::ok ? group_.size() : 0;
    return status;
  }

  /// By each member's place in the group.
  [[nodiscard]] std::map<int, Evaluation> gradients() const {
    if (job_.loss == kernels::Loss::disagreement) return group_.disagreement();
    if (job_.loss == kernels::Loss::given) {
      return group_.pull_back({0, read<Real>(job_.grad_fused_mean, id_, job_.dim, 1),
                               read<Real>(job_.grad_fused_cov, id_, job_.dim, job_.dim)});
    }
    const Item item(*job_.cost, declaration_of("cost").ports, kernels::kPrecision<Real>, id_);
    return group_.pull_back(cost_against_target(item, fused_, remainder_, false));
  }

  void write_gradients(Status status) const {
    std::map<int, Evaluation> all;
    if (status == Status::ok) status = attempt([&] { all = gradients(); }, {});
    for (int place = 0; const Index member : members_) {
      const std::array outputs{
          Output(job_.out.value, member, 1), Output(job_.out.grad_mean, member, job_.dim),
          Output(job_.out.grad_cov, member, job_.dim * job_.dim), Output(job_.out.grad_weight, member, 1)};
      job_.out.status[member] = attempt(
          [&] {
            for (const Status fault : {group_.status(place), status}) {
              if (fault != Status::ok) throw Fault{fault};
            }
            const Evaluation& result = all.at(place);
            outputs[0].write(&result.value);
            outputs[1].write(result.grad_mean.data());
            outputs[2].write(symmetric_part(result.grad_cov).data());
            outputs[3].write(&result.grad_weight);
          },
          outputs);
      ++place;
    }
  }

  const kernels::FoldJob<Real>& job_;
  Index id_;
  std::vector<Index> members_;
  Group group_;
  Gaussian fused_;
  Vector remainder_;
};

}  // namespace

template <class Real>
void fold(const kernels::FoldJob<Real>& job) {
  for (Index id = 0; id < job.groups.count; ++id) {
    check_for_interrupt();
    GroupRun<Real>(job, id).run();
  }
}

template void fold(const kernels::FoldJob<double>&);
template void fold(const kernels::FoldJob<float>&);

}  // namespace fusegrad::engine::reference
