#include "host/pipeline/pipeline.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "host/arrays/array_rows.hpp"
#include "host/arrays/degrees.hpp"
#include "host/arrays/forms.hpp"
#include "host/pipeline/admission.hpp"
#include "host/pipeline/matching.hpp"
#include "host/tracker/live_tracks.hpp"

namespace fusegrad::host {
namespace {

Plan for_groups(const Plan& plan, const Slice& slice) {
  return plan.with_groups({static_cast<Index>(slice.groups.size())});
}

/// Puts a block into the results, and points the slice's members at it.
void give_members(const Slice& slice, ResultBlock block, ResultBatch& results) {
  const std::int16_t number = results.add_block();
  results.blocks[number] = std::move(block);
  for (const Index member : slice.members) results.of_members[member].block = number;
}

void then_give_torques(const StateSpace& space, const Slice& slice, ResultBlock& block, CostCalls& calls) {
  if (const auto orientation = orientation_among(space.kept())) {
    calls.then([own = *orientation, &block, means = values_of<double>(slice.inputs.arrays, "mean")] {
      give_torques(own, block.dim, means, block.mean);
    });
  }
}

/// Replaces each scene by the tracks or the groups that association finds in it.
void regroup(const Runtime& runtime, Preprocessor& preprocessor, const MessageBatch& messages,
             ResultBatch& results) {
  (preprocessor.job().tracks() ? group_by_track : find_groups)(runtime, preprocessor, messages, results);
}

/// A `Cost` has its weight within it, and `Innovation` cannot.
void then_weigh(const Job& job, ResultBlock& block, CostCalls& calls) {
  if (job.built_in() != nullptr || job.weight == 1) return;
  calls.then([weight = job.weight, &block] {
    for (std::vector<double>* values : {&block.cost, &block.mean, &block.cov, &block.time}) {
      for (double& value : *values) value *= weight;
    }
  });
}

}  // namespace

Pipeline::Pipeline(Job job) : job_(std::move(job)) {
  if (learns_process_noise())
    preprocessor_.set_process_noise({1});
  else if (job_.tracks() && job_.associate > 0 && preprocessor_.steps().process_noise.empty())
    throw std::invalid_argument(kNeedsProcessNoise);
  make_plans();
  check_shapes();
}

bool Pipeline::learns_process_noise() const {
  return job_.task == Task::track && job_.has_motion() && job_.steps->process_noise.empty() &&
         !job_.arrays.contains("process_noise");
}

void Pipeline::learn_process_noise(const Runtime& runtime, const MessageBatch& messages,
                                   std::span<const Index> rows) {
  std::vector<Index> admitted(rows.begin(), rows.end());
  std::erase_if(admitted, [&](Index row) { return preprocessor_.admit(messages, row) != Status::ok; });
  if (admitted.empty()) return;
  EngineInputs inputs;
  inputs.gather(preprocessor_, messages, admitted,
                job_.sensors.kept_dim(view_of(messages, admitted.front()).dim()), Precision::f64);
  inputs.add_extras(job_, "to_common", {admitted, messages.size()});
  const std::vector<Index> objects = picked(messages.object, 1, admitted);
  inputs.arrays["group"] = objects;
  inputs.arrays.erase("process_noise");
  inputs.arrays.merge(only(job_.arrays, {"matrix"}));
  const Operation track = preprocessor_.operation("track");
  if (job_.associate > 0) inputs.add_senders(preprocessor_, messages, admitted);
  learnt_process_noise_ = job_.associate > 0 ? fusegrad::learn_process_noise(runtime, track, inputs.arrays,
                                                                             job_.associate, job_.tracking)
                                             : fusegrad::learn_process_noise(runtime, track, inputs.arrays);
  preprocessor_.set_process_noise(learnt_process_noise_);
}

Plan Pipeline::plan_of(const char* name, std::optional<Cost> cost, std::optional<Fusion> fusion) const {
  Operation operation = preprocessor_.operation(name);
  operation.cost = std::move(cost);
  operation.fusion = fusion;
  if (fusion) operation.within = job_.within;
  if (job_.tracks() && job_.associate > 0) operation.motion.restart_after = 0;
  return Plan(std::move(operation));
}

void Pipeline::make_plans() {
  planned_models_ = preprocessor_.model_count();
  if (fusion_) fusion_plan_ = plan_of("fuse", {}, fusion_);
  // Only the residuals from the `information` mean have a χ² distribution.
  if (job_.tests_agreement && fusion_ && fusion_->info().inverts_members)
    agreement_plan_ = plan_of("fuse", {}, job_.is_robust() ? *fusion_ : Rule::information);
  if (job_.tracks()) {
    plan_ = plan_of("track", {}, {});
  } else if (job_.task == Task::transform) {
    plan_ = plan_of("to_common", {}, {});
  } else if (const Cost* cost = job_.built_in()) {
    plan_ = plan_of(fusion_ ? "through" : "cost", *cost, fusion_);
  }
}

/// Checks the preprocessing against the messages' dimension, so that a mistake throws now and never in a run.
void Pipeline::check_shapes() {
  int dim = preprocessor_.dim() > 0 ? preprocessor_.dim() : job_.dim;
  result_dim_ = job_.gives_gradients() ? dim : preprocessor_.space().common_dim(dim);
  if (preprocessor_.is_plain() || job_.task == Task::associate ||
      (dim == 0 && !job_.is_live && !job_.tracks()))
    return;
  for (const int axis : job_.sensors.angles) dim = std::max(dim, axis + 1);
  dim = std::max(dim, 1);

  Slice none;
  gather({}, {}, dim, none);
  ArrayViews& arrays = none.inputs.arrays;
  if (has_groups() || job_.built_in() != nullptr) arrays["group"] = none.group;
  if (job_.built_in() != nullptr) {
    // Whether the cost fits the dimension is a matter for each message.
    for (const char* port : {"target_mean", "target_cov", "member_weight"}) arrays.erase(port);
    static_cast<void>(plan_of("fuse", {}, job_.is_robust() ? Rule::robust : Rule::average).shapes(arrays));
  } else if (const auto& plan = plan_ ? plan_ : fusion_plan_) {
    const auto shapes = plan->shapes(arrays);
    if (job_.task == Task::track) result_dim_ = static_cast<int>(shapes.at("new_mean").shape.back());
  }
}

const std::vector<std::string>& Pipeline::result_names() const {
  if (job_.task == Task::track && plan_) return plan_->result_names();
  return job_.gives_gradients() ? preprocessor_.space().kept() : preprocessor_.space().common();
}

void Pipeline::group(const MessageBatch& messages, std::span<const Index> rows, GroupBatch& groups) const {
  groups.clear();
  groups.rows.assign(rows.begin(), rows.end());
  if (!has_groups()) return;
  const std::vector<Index>& by_id = job_.by == GroupBy::object ? messages.object : messages.sender;
  groups.group_by(job_.associate > 0 ? messages.scene : by_id);
  if (job_.at) groups.times.assign(groups.first.size(), *job_.at);
  if (fusion_ && job_.arrays.contains("at"))
    groups.times = row_for_each(job_.arrays, "at", groups.first.size(), 1);
}

void Pipeline::for_each_part(const Runtime& runtime, const MessageBatch& messages,
                             std::span<const Index> rows,
                             const std::function<void(const ResultBatch&)>& visit) {
  ResultBatch results;
  visit_part_ = &visit;
  if (learns_process_noise()) learn_process_noise(runtime, messages, rows);
  const auto run_part = [&] {
    CostCalls calls;
    run(runtime, messages, results, calls);
    calls.run(runtime);
    visit(results);
    results.earlier_groups += static_cast<Index>(results.groups.first.size());
  };
  if (job_.every && fusion_) {
    GroupBatch all;
    group(messages, rows, all);
    std::vector<Index> unused = for_each_moment(preprocessor_, messages, all, [&](GroupBatch& part) {
      std::swap(results.groups, part);
      run_part();
    });
    results.groups.clear();
    results.groups.rows = std::move(unused);
    results.restart();
    for (std::size_t member = 0; const Index row : results.groups.rows) {
      Status& status = results.of_members[member++].status;
      status = std::isfinite(preprocessor_.time_of(messages, row)) ? Status::superseded : Status::not_finite;
      if (!view_of(messages, row).well_formed()) status = Status::malformed;
    }
    return visit(results);
  }
  std::size_t begin = 0;
  do {
    const std::size_t end = can_stream() ? slice_end(runtime, messages, rows, begin) : rows.size();
    group(messages, rows.subspan(begin, end - begin), results.groups);
    run_part();
    begin = end;
  } while (begin < rows.size());
}

void Pipeline::run(const Runtime& runtime, const MessageBatch& messages, ResultBatch& results,
                   CostCalls& calls) {
  GroupBatch& groups = results.groups;
  results.restart();
  if (job_.is_live && job_.every) align_times(messages, groups);
  if (job_.associate > 0 && has_groups()) regroup(runtime, preprocessor_, messages, results);
  if (job_.task == Task::associate) return;
  check_standing_still(preprocessor_, messages, results);
  const bool has_cost = job_.task == Task::gradients && job_.built_in() != nullptr;
  const bool matches = has_cost && matches_targets(job_);
  if (has_cost && !matches && groups.targets.empty()) look_up_targets(messages, groups);

  partition(runtime, preprocessor_, messages, results, slices_);
  for (auto& [dim, slice] : slices_) gather(messages, groups, dim, slice);
  if (planned_models_ != preprocessor_.model_count()) make_plans();

  const bool fuses = fusion_ && (!has_cost || matches || job_.publish_fused);
  if (fuses) results.of_groups.assign(groups.size(), {.status = Status::too_few});
  for (auto& [dim, slice] : slices_) {
    if (fuses) {
      fuse(runtime, dim, slice, results);
    } else if (agreement_plan_) {
      add_agreements(runtime, slice, {}, results);
    }
  }
  if (matches) match_targets(runtime, preprocessor_, messages, slices_, results);
  for (auto& [dim, slice] : slices_) {
    if (has_cost || job_.task == Task::innovation) {
      add_costs(dim, slice, results, calls);
    } else if (plan_) {
      add_estimates(runtime, messages, slice, results);
    }
  }
  if (preprocessor_.steps().degrees) calls.then([this, &results] { give_degrees(results); });
}

/// A gradient with respect to degrees is smaller than one with respect to radians.
void Pipeline::give_degrees(ResultBatch& results) const {
  const StateSpace& space = preprocessor_.space();
  const std::vector<int> angles =
      angular_results(space, job_.task == Task::track ? result_names() : space.common());
  for (ResultBlock& block : results.used_blocks()) {
    block.has_gradients
        ? scale_axes(block.mean, block.cov, block.dim, preprocessor_.axes_in_degrees(), kDegree)
        : scale_axes(block.mean, block.cov, block.dim, angles, 1 / kDegree);
  }
}

void Pipeline::align_times(const MessageBatch& messages, GroupBatch& groups) {
  groups.times.assign(groups.size(), NAN);
  for (std::size_t member = 0; const Index row : groups.rows) {
    double& latest = groups.times[groups.group_of(member++)];
    if (preprocessor_.admit(messages, row) != Status::ok) continue;
    if (const double time = preprocessor_.time_of(messages, row); std::isfinite(time))
      latest = std::fmax(latest, time);
  }
  for (double& time : groups.times) time = next_multiple(time, job_.every.value_or(0));
}

void Pipeline::look_up_targets(const MessageBatch& messages, GroupBatch& groups) const {
  if (!job_.targets || job_.built_in()->info().of_group) return;
  groups.targets.reserve(groups.size());
  for (std::size_t group = 0; group < groups.size(); ++group) {
    const Index row = groups.first_of(group);
    const std::string_view object =
        job_.associate > 0 ? TargetTable::kAnyObject : messages.objects[messages.object[row]];
    groups.targets.push_back(
        fusion_ ? target_in(job_.targets.get(), object)
                : target_in(job_.targets.get(), messages.senders[messages.sender[row]], object));
  }
}

void Pipeline::gather(const MessageBatch& messages, const GroupBatch& groups, int dim, Slice& slice) {
  slice.inputs.gather(preprocessor_, messages, slice.rows, dim, job_.precision);
  ArrayViews& arrays = slice.inputs.arrays;
  if (!groups.group.empty()) arrays["group"] = slice.group;
  if (!slice.times.empty()) arrays["at"] = {slice.times, {slice.times.size()}};
  if (job_.at && !has_groups()) arrays["at"] = {std::span(&*job_.at, 1), {}};
  const auto& plan = plan_ ? plan_ : fusion_plan_;
  if (!plan) return;
  const auto unknown = slice.inputs.add_extras(job_, plan->operation().name, {slice.rows, messages.size()},
                                               {slice.groups, has_groups() ? groups.size() : 0});
  if (unknown) throw std::invalid_argument("this job takes no " + *unknown);
}

void Pipeline::fuse(const Runtime& runtime, int dim, const Slice& slice, ResultBatch& results) const {
  if (!fusion_plan_) return;
  const bool gives_agreement = agreement_plan_ && agreement_plan_->operation().fusion == fusion_;
  std::vector<std::string> wanted;
  if (gives_agreement) wanted = {"agreement", "freedom"};
  if (job_.has_motion() && slice.times.empty()) wanted.emplace_back("fused_time");
  Results fused = for_groups(*fusion_plan_, slice).run(runtime, slice.inputs.arrays, wanted);

  give_members(slice, {.status = take<Status>(fused, "member_status")}, results);
  const std::int16_t block = results.add_block();
  results.blocks[block] = {.dim = static_cast<std::size_t>(preprocessor_.space().common_dim(dim)),
                           .status = take<Status>(fused, "fused_status"),
                           .mean = take<double>(fused, "fused_mean"),
                           .cov = take<double>(fused, "fused_cov"),
                           .time = take<double>(fused, "fused_time"),
                           .count = take<Index>(fused, "count")};
  for (Index row = 0; const Index group : slice.groups) results.of_groups[group] = {row++, block};
  add_agreements(runtime, slice, std::move(fused), results);
}

/// `fused` is used if it has the agreements already.
void Pipeline::add_agreements(const Runtime& runtime, const Slice& slice, Results fused,
                              ResultBatch& results) const {
  if (!agreement_plan_) return;
  if (!fused.by_name.contains("freedom"))
    fused = for_groups(*agreement_plan_, slice).run(runtime, slice.inputs.arrays, {"agreement", "freedom"});
  const std::vector<double> statistic = take<double>(fused, "agreement");
  const std::vector<Index> degrees = take<Index>(fused, "freedom");
  for (std::size_t row = 0; row < degrees.size(); ++row)
    results.agreements.push_back({statistic[row], degrees[row]});
}

void Pipeline::add_costs(int dim, Slice& slice, ResultBatch& results, CostCalls& calls) const {
  if (!plan_) return;
  const GroupBatch& groups = results.groups;
  const Cost* cost = job_.built_in();
  const bool is_plain = !has_groups() && preprocessor_.is_plain() && job_.sensors.axes.empty() &&
                        !preprocessor_.steps().degrees;
  const auto add_call = [&](ArrayViews arrays) {
    const std::int16_t block = results.add_block();
    results.blocks[block].dim = dim;
    results.blocks[block].has_gradients = true;
    calls.add(for_groups(*plan_, slice), std::move(arrays), is_plain ? slice.rows : std::span<const Index>(),
              results.blocks[block]);
    then_weigh(job_, results.blocks[block], calls);
    if (job_.has_quaternions) then_give_torques(preprocessor_.space(), slice, results.blocks[block], calls);
    return block;
  };
  const int common_dim = preprocessor_.space().common_dim(dim);
  if (cost != nullptr && !cost->fits(common_dim)) {
    for (const Index member : slice.members) results.of_members[member].status = Status::dimension_mismatch;
    return;
  }
  if (cost == nullptr || groups.targets.empty()) {
    const std::int16_t block = add_call(slice.inputs.arrays);
    for (const Index member : slice.members) results.of_members[member].block = block;
    return;
  }

  const auto target_of = [&](Index group) { return groups.targets[group]; };
  slice.targets.assign(has_groups() ? slice.groups : slice.members, target_of,
                       cost->info().default_target_variance, common_dim);
  // A gate tells a real T from a default, the costs that an expression names each have their own default, and
  // a fusion has a closed form without T. So for those, targets that have no T get a call of their own.
  const bool has_one_default = !cost->is_expression() && job_.sensors.gate == 0 && !has_groups();
  std::array<std::int16_t, 2> blocks{-1, -1};
  for (const Index member : slice.members) {
    const Target& target = groups.targets[groups.group_of(member)];
    results.of_members[member].status = target.fit(common_dim);
    if (results.of_members[member].status != Status::ok) continue;
    const bool with_cov = has_one_default || target.has_cov();
    std::int16_t& block = blocks[static_cast<std::size_t>(with_cov)];
    if (block < 0) {
      ArrayViews arrays = slice.inputs.arrays;
      arrays.insert({{"target_mean", slice.targets.rows.mean}, {"target_index", slice.targets.index}});
      if (with_cov) arrays["target_cov"] = slice.inputs.real("target_cov", slice.targets.rows.cov);
      block = add_call(std::move(arrays));
    }
    results.of_members[member].block = block;
  }
}

/// For a conversion or a track.
void Pipeline::add_estimates(const Runtime& runtime, const MessageBatch& messages, const Slice& slice,
                             ResultBatch& results) {
  if (!plan_) return;
  const Plan plan = for_groups(*plan_, slice);
  const auto block_of = [&](Results& found) {
    return ResultBlock{.dim = static_cast<std::size_t>(result_dim_),
                       .status = take<Status>(found, "status"),
                       .cost = take<double>(found, "cost"),
                       .mean = take<double>(found, "new_mean"),
                       .cov = take<double>(found, "new_cov"),
                       .count = take<Index>(found, "segment")};
  };
  const bool tests_fit = job_.task == Task::track && job_.tests_agreement;
  Results found;
  if (tests_fit || !job_.every)
    found =
        plan.run(runtime, slice.inputs.arrays,
                 tests_fit ? std::vector<std::string>{"innovation", "doubt"} : std::vector<std::string>());
  if (tests_fit) results.fits = sender_fits(slice.inputs.arrays, found);
  if (!job_.every) {
    ResultBlock block = block_of(found);
    for (const Index row : slice.rows) block.time.push_back(preprocessor_.time_of(messages, row));
    return give_members(slice, std::move(block), results);
  }
  found = {};
  // Each state stands in the place of a group, with the first message of its track.
  GroupBatch& groups = results.groups;
  const std::vector<Index> first_of_track = picked(groups.first, 1, slice.groups);
  const std::int16_t number = results.add_block();
  plan.resample(runtime, slice.inputs.arrays, *job_.every, [&](Results part, bool is_last) {
    ResultBlock& block = results.blocks[number] = block_of(part);
    std::vector<Status> of_members = std::exchange(block.status, std::vector<Status>(block.count.size()));
    if (results.of_members[slice.members.front()].block < 0)
      give_members(slice, {.status = std::move(of_members)}, results);
    groups.first = picked(first_of_track, 1, part.get<Index>("group"));
    groups.times = take<double>(part, "time");
    results.of_groups.clear();
    for (Index row = 0; row < std::ssize(groups.first); ++row) results.of_groups.push_back({row, number});
    if (is_last) return;
    if (preprocessor_.steps().degrees) give_degrees(results);
    (*visit_part_)(results);
  });
}

void Pipeline::pull_back(const Runtime& runtime, ResultBatch& results,
                         const std::function<EstimateView(Index)>& gradient_at) {
  if (!fusion_plan_) return;
  for (auto& [kept_dim, slice] : slices_) {
    const std::size_t dim = kept_dim;
    EstimateColumns at_fused;
    for (std::size_t count = 1; const Index group : slice.groups) {
      at_fused.append(gradient_at(group));
      at_fused.mean.resize(count * dim);
      at_fused.cov.resize(count++ * dim * dim);
    }
    ArrayViews arrays = slice.inputs.arrays;
    arrays["grad_fused_mean"] = slice.inputs.real("grad_fused_mean", at_fused.mean);
    arrays["grad_fused_cov"] = slice.inputs.real("grad_fused_cov", at_fused.cov);
    Results found = for_groups(*fusion_plan_, slice).run(runtime, arrays, {"mean", "cov"});
    give_members(slice,
                 {.dim = dim,
                  .status = take<Status>(found, "member_status"),
                  .mean = take<double>(found, "grad_mean"),
                  .cov = take<double>(found, "grad_cov")},
                 results);
  }
}

}  // namespace fusegrad::host
