/// Runs `pairwise` on a GPU in one launch, and in one more for the gradients at the targets.
#include <algorithm>
#include <functional>
#include <limits>
#include <utility>
#include <vector>

#include "engine/execute/executor.hpp"
#include "engine/execute/rotations.hpp"
#include "engine/execute/settings.hpp"
#include "kernels/cuda/tuning.hpp"

namespace fusegrad::engine {
namespace {

template <kernels::PortName Name>
constexpr int kPairPort = kernels::kPort<kernels::Pairwise, Name>;

/// Returns the position of the cost whose gradients at the estimate are this one's at the target, or −1.
int mirror_of(std::size_t cost) {
  int position = -1;
  kernels::Costs::visit(cost, [&]<class Cost>(Cost) {
    if constexpr (requires { typename Cost::Mirror; }) position = kernels::kPosition<typename Cost::Mirror>;
  });
  return position;
}

/// Whether the call is one for `PairSums`. That does not depend on the gradients that are wanted, so neither
/// do their bits.
bool suits_pair_sums(const Call& call, bool on_host) {
  const CostDefinition& cost = CostDefinition::of(call.cost());
  const std::size_t pairs = call.rows_per(kernels::Per::pair);
  const std::size_t most = on_host ? kernels::tuning::kMostHostPairs : std::numeric_limits<Index>::max();
  const bool shares_an_estimate =
      call.count > 1 && (call.values[kPairPort<"mean">].shared || call.values[kPairPort<"cov">].shared);
  const Sensors& sensors = call.operation().sensors;
  return sensors.axes.empty() && sensors.min_variance == 0 && !cost.program && !cost.iterates() &&
         cost.combined() == CostDefinition::Wrapper() && !shares_an_estimate && !compares_rotations(call) &&
         pairs > 0 && pairs <= most;
}

/// Returns the ports whose gradients only blocks can give.
std::vector<int> ports_for_blocks(const Call& call) {
  std::vector<int> ports{kPairPort<"params">};
  const bool has_mirror = mirror_of(CostDefinition::of(call.cost()).index) >= 0;
  for (const int port : {kPairPort<"target_mean">, kPairPort<"target_cov">}) {
    if (!has_mirror || (call.values[port].shared && call.others > 1)) ports.push_back(port);
  }
  return ports;
}

/// The sums of one side: the estimates', or with `mirrored` the targets'.
template <class Real>
class SideSums {
 public:
  SideSums(const Launcher& launcher, const kernels::PairSums<Real>& kernel)
      : launcher_(launcher),
        kernel_(kernel),
        mean_(kernel.job.gradients[kernel.mirrored ? kPairPort<"target_mean"> : kPairPort<"mean">]),
        cov_(kernel.job.gradients[kernel.mirrored ? kPairPort<"target_cov"> : kPairPort<"cov">]) {
    kernel_.sum_mean = place_for(mean_);
    kernel_.sum_cov = place_for(cov_);
  }

  void launch(bool follows) {
    kernel_.follows = follows;
    launcher_.run<Real>(kernel_, {kernel_.lines() * kernel_.pieces()}, 0, kernel_.job.sizes.d());
  }

  /// Adds up the pieces of long lines.
  void finish() const {
    for (const auto& [parts, sums] : {std::pair{kernel_.sum_mean, mean_}, {kernel_.sum_cov, cov_}}) {
      if (parts == sums.data) continue;
      const std::size_t count = sums.stride * kernel_.lines();
      const kernels::RoundSums<Real> total{static_cast<double*>(parts), 1, sums.template as<Real>(),
                                           kernel_.pieces(), count};
      launcher_.run<Real>(total, {static_cast<Index>(count)}, kernel_.pieces());
    }
  }

 private:
  [[nodiscard]] void* place_for(const Operand& sums) const {
    if (kernel_.pieces() == 1 || sums.data == nullptr) return sums.data;
    return launcher_.workspace.scratch<double>(sums.stride * kernel_.lines() * kernel_.pieces());
  }

  const Launcher& launcher_;
  kernels::PairSums<Real> kernel_;
  Operand mean_;
  Operand cov_;
};

/// `earlier` are the statuses that the blocks have left, if they have run.
template <class Real>
void launch_pairs(const Destination& destination, const Call& call, const Argument* earlier) {
  const Arena::Scope scope;
  Workspace workspace = destination.workspace(scope);
  const Launcher launcher{destination.backend, workspace};
  const Cost& cost = call.cost();
  MapJob job = place_operands(call, {.members = {0, call.count}}, workspace);
  job.screen = screen_of(call, workspace);
  job.formula = formula_of(cost, call.sizes.d(), {}, workspace);
  job.formula.target_cov_given = fill_in_target_cov(call, job, workspace);
  if (earlier != nullptr) {
    const void* statuses = workspace.input(earlier->data, sizeof(Status), {0, call.count * call.others});
    job.values[kPairPort<"status">].data = const_cast<void*>(statuses);
  }

  const bool mirrors = call.wants(kPairPort<"target_mean">) || call.wants(kPairPort<"target_cov">);
  int* has_new_faults = workspace.scratch<int>(mirrors ? 1 : 0);
  kernels::PairSums<Real> kernel{.job = job,
                                 .rows = call.count,
                                 .columns = call.others,
                                 .has_new_faults = earlier == nullptr ? has_new_faults : nullptr};
  SideSums<Real> at_estimates(launcher, kernel);
  at_estimates.launch(earlier != nullptr);
  if (mirrors) {
    kernel.mirrored = true;
    kernel.has_new_faults = has_new_faults;
    kernel.job.formula.built_in.cost = mirror_of(job.formula.built_in.cost);
    SideSums<Real> at_targets(launcher, kernel);
    at_targets.launch(true);
    at_targets.finish();
    if (earlier == nullptr) at_estimates.launch(true);
  }
  at_estimates.finish();
  workspace.send_back();
  workspace.finish();
}

/// Blocks give the gradients that no mirror can. The launch then repeats the rest, for the sake of its bits.
void run_pairs_on(const Destination& destination, Router& router, const std::optional<Stream>& stream,
                  Call call) {
  const auto launch = [&](const Argument* earlier) {
    kernels::in_precision(call.precision,
                          [&]<class Real>(Real) { launch_pairs<Real>(destination, call, earlier); });
  };
  const std::vector<int> ports = ports_for_blocks(call);
  if (std::ranges::none_of(ports, [&](int port) { return call.wants(port); })) return launch(nullptr);

  const Arena::Scope scope;
  Workspace home = router.home(stream).workspace(scope);
  Argument& status = call.values[kPairPort<"status">];
  if (!status.given) {
    const std::size_t pairs = call.rows_per(kernels::Per::pair);
    status = {
        .given = true, .data = home.scratch<std::byte>(pairs), .row_size = 1, .row_bytes = 1, .rows = pairs};
  }
  run_in_blocks(router, stream, call);
  const Argument earlier = std::exchange(status, {});
  for (const int port : ports) call.gradients[port] = {};
  launch(&earlier);
}

}  // namespace

bool run_pairs_at_once(Router& router, const std::optional<Stream>& stream, const Call& call) {
  if (call.declaration->pattern != kernels::Pattern::pairs || !suits_pair_sums(call, !stream)) return false;
  bool done = false;
  const Load load{.dim = call.sizes.d(), .count = call.count * call.others, .passes = 1};
  const auto run = [&](const Destination& destination) {
    if (!destination.backend.has_warp_kernels(load.dim)) return;
    try {
      run_pairs_on(destination, router, stream, call);
      done = true;
    } catch (const OutOfMemory&) {
      destination.backend.gpu()->trim();  // Blocks need less.
    }
  };
  router.dispatch(&Routes::cost, load, stream, run);
  return done;
}

}  // namespace fusegrad::engine
