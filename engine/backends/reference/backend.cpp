#include "engine/backends/reference/backend.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <span>
#include <utility>

#include "engine/backends/reference/group.hpp"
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

/// Writes one row of gradients, and returns its status. `compute` gives an `Evaluation`.
template <class Real, class Compute>
Status write_gradients(const kernels::GradientRows<Real>& out, Index row, int dim, const Compute& compute) {
  Real unwanted = 0;
  const Output value = out.value != nullptr ? Output(out.value, row, 1) : Output(&unwanted, 0, 1);
  const Output grad_mean(out.grad_mean, row, dim);
  const Output grad_cov(out.grad_cov, row, dim * dim);
  const auto write = [&] {
    const reference::Evaluation result = compute();
    const reference::Matrix symmetric = (result.grad_cov + result.grad_cov.transpose()) / 2;
    value.write(&result.value);
    grad_mean.write(result.grad_mean.data());
    grad_cov.write(symmetric.data());
  };
  return attempt(write, value, grad_mean, grad_cov);
}

/// Throws the fault of one that has it.
template <class Real>
reference::Evaluation read(const kernels::Adjoints<Real>& rows, std::size_t row, std::size_t dim) {
  if (rows.status != nullptr && rows.status[row] != Status::ok) throw Fault{rows.status[row]};
  reference::Evaluation result{rows.value != nullptr ? rows.value[row] : 0, reference::Vector(dim),
                               reference::Matrix(dim, dim)};
  std::copy_n(rows.grad_mean + row * dim, dim, result.grad_mean.data());
  std::copy_n(rows.grad_cov + row * dim * dim, dim * dim, result.grad_cov.data());
  return result;
}

template <class Real>
reference::Evaluation cost_of(const CostJob<Real>& job, Index /*row*/, const reference::Pair& pair) {
  return reference::evaluate(costs()[job.cost].name, pair);
}

template <class Real>
reference::Evaluation cost_of(const TapeJob<Real>& job, Index row, const reference::Pair& pair) {
  const auto& [value, grad_mean, grad_cov, status] = job.parts;
  const kernels::Adjoints<Real> parts{value, grad_mean, grad_cov, status};
  return reference::interpret(job.tape, pair,
                              [&](std::size_t part) { return read(parts, part * job.count + row, job.dim); });
}

template <template <class> class Job, class Real>
reference::Evaluation evaluate_row(const Job<Real>& job, Index row) {
  const Index target_row = job.target_index != nullptr ? job.target_index[row] : row;
  const Gaussian estimate = reference::screen(read(job.estimates, row, job.dim), false);
  const Gaussian target = reference::screen(read(job.targets, target_row, job.dim), false);
  reference::Vector error = estimate.mean - target.mean;
  for (int i = 0; i < job.dim; ++i) {
    if (job.remainder != nullptr) error[i] += job.remainder[static_cast<std::size_t>(row) * job.dim + i];
    if (job.screen.is_angle != nullptr && job.screen.is_angle[i] != 0) error[i] = reference::wrap(error[i]);
  }
  auto result = cost_of(job, row, {estimate, target, error, job.parameter, kLimits<Real>});
  if (job.screen.gate > 0) {
    const auto c =
        reference::factorise(estimate.cov + (job.target_cov_given ? 1 : 0) * target.cov, kLimits<Real>);
    if ((c.inverse_lower * error).squaredNorm() > job.screen.gate) throw Fault{Status::gated};
  }
  return result;
}

template <class Job>
void evaluate_rows(const Job& job) {
  for (Index row = 0; row < job.count; ++row) {
    job.out.status[row] = write_gradients(job.out, row, job.dim, [&] { return evaluate_row(job, row); });
  }
}

std::span<const Index> members_of(const Groups& groups, Index id) {
  return {groups.order + groups.offsets[id], groups.order + groups.offsets[id + 1]};
}

template <class Real>
reference::Group group_of(const FuseJob<Real>& job, Index id) {
  std::vector<Gaussian> members;
  for (const Index member : members_of(job.groups, id)) members.push_back(read(job.members, member, job.dim));
  return {members, {job.rule, job.weights, job.smoothing}, job.screen, kLimits<Real>};
}

template <class Real>
void run(const FuseJob<Real>& job) {
  const kernels::FusedRows<Real>& out = job.fused;
  for (Index id = 0; id < job.groups.count; ++id) {
    reference::Group group = group_of(job, id);
    const Output mean(out.mean, id, job.dim);
    const Output cov(out.cov, id, job.dim * job.dim);
    const auto fuse = [&] {
      group.fuse();
      const reference::Vector fused_mean = group.centre() + group.offset();
      mean.write(fused_mean.data());
      cov.write(group.cov().data());
      if (out.remainder == nullptr) return;
      const reference::Vector rest =
          group.centre() - fused_mean.cast<double>().cast<Number>() + group.offset();
      Output(out.remainder, id, job.dim).write(rest.data());
    };
    out.status[id] = attempt(fuse, mean, cov);
    out.count[id] = out.status[id] == Status::ok ? group.size() : 0;
    for (int place = 0; const Index member : members_of(job.groups, id)) {
      const Status own = group.status(place);
      out.member_status[member] = own != Status::ok ? own : out.status[id];
      if (out.weight != nullptr) {
        out.weight[member] =
            out.member_status[member] == Status::ok ? static_cast<double>(group.weight(place)) : 0;
      }
      ++place;
    }
  }
}

/// By each member's place in the group. Empty if the group failed.
template <class Real>
std::map<int, reference::Evaluation> gradients_of_group(const PullBackJob<Real>& job, Index id) {
  if (job.fused.status[id] != Status::ok) return {};
  reference::Group group = group_of<Real>(job, id);
  group.fuse();
  if (job.disagreement) return group.disagreement();
  if (job.adjoints.status != nullptr && job.adjoints.status[id] != Status::ok) return {};
  return group.pull_back(read(job.adjoints, id, job.dim));
}

template <class Real>
void run(const PullBackJob<Real>& job) {
  for (Index id = 0; id < job.groups.count; ++id) {
    const auto gradients = gradients_of_group(job, id);
    const Status cost_status = job.adjoints.status != nullptr ? job.adjoints.status[id] : Status::ok;
    for (int place = 0; const Index member : members_of(job.groups, id)) {
      job.out.status[member] = write_gradients(job.out, member, job.dim, [&] {
        for (const Status status : {job.fused.member_status[member], cost_status}) {
          if (status != Status::ok) throw Fault{status};
        }
        return gradients.at(place);
      });
      ++place;
    }
  }
}

class ReferenceBackend final : public Backend {
 public:
  [[nodiscard]] std::string describe() const override { return "Eigen in long double, one item at a time"; }

  [[nodiscard]] Index newest(const NewestJob& job, Workspace& /*workspace*/) const override {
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

  void group(const Groups& groups, Workspace& /*workspace*/) const override {
    const std::span order(groups.order, groups.member_count);
    const auto group_of = [&](Index member) { return groups.group_of[member]; };
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, group_of);
    for (Index id = 0; id <= groups.count; ++id) {
      groups.offsets[id] =
          static_cast<Index>(std::ranges::lower_bound(order, id, {}, group_of) - order.begin());
    }
  }

  void fuse(const InEitherPrecision<FuseJob>& job, Workspace& /*workspace*/) const override {
    std::visit([](const auto& typed) { run(typed); }, job);
  }

  void pull_back(const InEitherPrecision<PullBackJob>& job, Workspace& /*workspace*/) const override {
    std::visit([](const auto& typed) { run(typed); }, job);
  }

  void interpret(const InEitherPrecision<TapeJob>& job, Workspace& /*workspace*/) const override {
    std::visit([](const auto& typed) { evaluate_rows(typed); }, job);
  }

  void evaluate(const InEitherPrecision<CostJob>& job, Workspace& /*workspace*/) const override {
    std::visit([](const auto& typed) { evaluate_rows(typed); }, job);
  }
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend() { return std::make_unique<ReferenceBackend>(); }

}  // namespace fusegrad::engine
