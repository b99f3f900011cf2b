#include "host/benchmark/jobs.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace fusegrad::bench {
namespace {

constexpr int kGroupSize = 8;
constexpr int kTrackLength = 100;

Job of_cost(std::string name, std::string summary, const Cost& cost) {
  return {std::move(name), std::move(summary), {"cost", cost}, {Extra::targets}};
}

Job of_cost(std::string_view name) {
  return of_cost(std::string(name), "That cost, with its gradients", Cost(name));
}

Job on_groups(std::string name, std::string summary, Operation operation, std::vector<Extra> extras = {}) {
  Job job{std::move(name), std::move(summary), std::move(operation), std::move(extras)};
  job.group_size = kGroupSize;
  if (job.operation.fusion) job.most_dim = job.operation.fusion->max_dim();
  if (!job.operation.cost) job.wrt.clear();
  return job;
}

Job of_rule(const RuleInfo& info) {
  return on_groups(std::string(info.name), "Fusion by that rule", {"fuse", {}, info.rule});
}

Job of_tracks(std::string name, std::string summary, Motion motion, std::vector<std::string> wrt) {
  return {.name = std::move(name),
          .summary = std::move(summary),
          .operation = {.name = "track", .motion = std::move(motion)},
          .extras = {Extra::times},
          .wrt = std::move(wrt),
          .group_size = kTrackLength,
          .most_dim = kMaxStateDim / 2};
}

Job with_dims(Job job, int least, int most) {
  job.least_dim = least;
  job.most_dim = most;
  return job;
}

std::vector<Job> jobs_on_items() {
  const Cost written = compile("0.5*(dot(e, solve(S + T, e)) + logdet(S + T))");
  Job to_targets = of_cost("kl-targets", "kl, with the gradients at its targets too", Cost("kl"));
  to_targets.wrt = {"mean", "cov", "target_mean", "target_cov"};
  Job pairs =
      of_cost("pairwise", "kl of each estimate against --group-size targets; an item is a pair", Cost("kl"));
  pairs.operation.name = "pairwise";
  pairs.group_size = kGroupSize;
  return {
      with_dims(of_cost("expression", "nll, written as an expression", written), 1, kMaxStateDim),
      to_targets,
      pairs,
      {"transform", "A linear map of each estimate", {"transform"}, {Extra::map}, {}},
      {"update", "A Kalman update of each estimate, with its gradients", {"update"}, {Extra::measurements}},
      {"invert", "Each estimate's information form", {"invert"}, {}, {}},
      {"predict",
       "A random walk to a later time",
       {.name = "predict", .motion = {"random-walk"}},
       {Extra::times},
       {}},
      with_dims({"to-common",
                 "Positions out of their senders' poses",
                 {.name = "to_common", .names = {"x", "y", "z"}},
                 {Extra::poses},
                 {}},
                2, kMaxDim),
      with_dims({"correct",
                 "A model that corrects each message",
                 {.name = "to_common", .names = {"x", "y"}, .correct = {{"x = x*cos(y/9)"}}},
                 {},
                 {}},
                2, kMaxStateDim)};
}

std::vector<Job> jobs_on_groups() {
  const Operation fuse{"fuse", {}, Rule::information};
  const auto with = [](Operation operation, const auto& change) {
    change(operation);
    return operation;
  };
  const std::vector<std::string> at_messages{"mean", "cov", "process_noise"};
  Job modelled =
      of_tracks("model", "innovation under a motion of one's own", {"x = x + sin(y)*dt"}, at_messages);
  modelled.operation.names = {"x", "y"};
  return {
      on_groups("disagreement", "That cost of each group, with its gradients",
                {"through", Cost("disagreement"), Rule::information}),
      on_groups("through-angle", "through, with an axis that is an angle",
                {"through", Cost("nll"), Rule::information, {.angles = {0}}}),
      on_groups("gate", "information under a gate",
                with(fuse, [](Operation& own) { own.sensors.gate = 0.999; })),
      on_groups("within", "information, after each sender's members are fused by intersection",
                with(fuse, [](Operation& own) { own.within = Rule::intersection; }), {Extra::senders}),
      on_groups("robust-senders", "robust, with two senders in each group", {"fuse", {}, Rule::robust},
                {Extra::senders}),
      with_dims(on_groups("drift", "information, with two senders whose errors persist", fuse,
                          {Extra::senders, Extra::drift}),
                1, kMaxStateDim / 3),
      with_dims(on_groups("rotations", "information, of orientations in space",
                          with(fuse, [](Operation& own) { own.names = {"rx", "ry", "rz", "x", "y", "z"}; })),
                3, 6),
      of_tracks("innovation", "Tracks at a constant velocity, with their cost's gradients",
                {"constant-velocity"}, at_messages),
      of_tracks("smooth", "The same tracks, smoothed", {.model = "constant-velocity", .smooth = true}, {}),
      with_dims(modelled, 2, kMaxStateDim / 2)};
}

std::vector<Job> all_jobs() {
  const Fusion information = Rule::information;
  std::vector<Job> all{on_groups("through", "nll through an information fusion, with each member's gradients",
                                 {"through", Cost("nll"), information}),
                       of_cost("kl"), of_rule(information.info()), of_cost("wasserstein")};
  const auto add = [&](Job job) {
    if (std::ranges::count(all, job.name, &Job::name) == 0) all.push_back(std::move(job));
  };
  for (const CostInfo& info : costs()) {
    if (!info.of_group) add(of_cost(info.name));
  }
  for (const RuleInfo& info : rules()) {
    add(of_rule(info));
    if (info.rule != Rule::information)
      add(on_groups("through-" + std::string(info.name), "nll through that rule",
                    {"through", Cost("nll"), info.rule}));
  }
  for (const auto& more : {jobs_on_items(), jobs_on_groups()}) std::ranges::for_each(more, add);
  return all;
}

}  // namespace

bool Job::has(Extra extra) const { return std::ranges::count(extras, extra) > 0; }

const std::vector<Job>& jobs() {
  static const std::vector<Job> kAll = all_jobs();
  return kAll;
}

const Job& job_named(std::string_view name) {
  const auto found = std::ranges::find(jobs(), name, &Job::name);
  if (found != jobs().end()) return *found;
  std::string message = "there is no job named '" + std::string(name) + "'; choose from ";
  for (const Job& job : jobs()) message.append(job.name).append(&job == &jobs().back() ? "" : ", ");
  throw std::invalid_argument(message);
}

}  // namespace fusegrad::bench
