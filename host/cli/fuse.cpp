#include <algorithm>
#include <memory>
#include <optional>
#include <stdexcept>

#include "host/batch/group_batches.hpp"
#include "host/cli/batch_job.hpp"
#include "host/cli/commands.hpp"
#include "host/cli/meetings.hpp"

namespace fusegrad::cli {
namespace {

enum class GroupBy : std::uint8_t { object, sender };

struct FuseOptions : MathsOptions {
  std::string rule;
  GroupBy by = GroupBy::object;
  std::string ignored_target;
};

class FuseRun {
 public:
  FuseRun(const FuseOptions& options, const Fusion& fusion) : options_(options), fusion_(fusion) {}

  ExitCode run() {
    job_.check_dimension(messages_, terms_.sensors(), fusion_);
    for_each_meeting(job_, messages_, by_object_ ? &BatchJob::Row::object : &BatchJob::Row::sender,
                     [&](const Meeting& meeting) { write(meeting, fuse(meeting)); });
    return job_.finish(messages_, "fused");
  }

 private:
  host::GroupBatches fuse(const Meeting& meeting) {
    host::GroupBatches results = fused(job_, messages_, meeting, fusion_, options_.precision);
    job_.test_agreement(results);
    for (std::size_t i = 0; const auto& row : meeting.rows) {
      if (const Status status = results.member_status(i++); status != Status::ok)
        job_.set_aside(messages_, row, status);
    }
    return results;
  }

  host::EstimateWriter& table_for(const host::GroupBatches& results, Index groups) {
    if (table_) return *table_;
    const Sensors& sensors = terms_.sensors();
    int dim = 0;
    for (Index group = 0; group < groups; ++group) {
      if (const host::FusedView one = results.group(group); one.count > 0)
        dim = std::max(dim, one.estimate.dim());
    }
    if (dim == 0) dim = terms_.all_steps().common_dim(sensors, sensors.kept_dim(messages_.first_dim()));
    std::vector<std::string_view> labels{by_object_ ? "object" : "sender", "count"};
    if (options_.associate) labels = {"scene", "group", "count"};
    if (!options_.steps.motion.model.empty()) labels.emplace_back("time");
    table_.emplace(job_.output().sink(),
                   BatchJob::style(options_, messages_, dim, terms_.common_names(sensors)), labels);
    table_->write_header();
    return *table_;
  }

  void write(const Meeting& meeting, const host::GroupBatches& results) {
    const auto groups = static_cast<Index>(meeting.first.size());
    host::EstimateWriter& table = table_for(results, groups);
    std::size_t rows_done = 0;
    for (Index group = 0; group < groups; ++group) {
      const auto [count, estimate, time] = results.group(group);
      const BatchJob::Row& row = *meeting.first[group];
      const Id& id = by_object_ ? messages_.object(row) : messages_.sender(row);
      const auto members = static_cast<std::uint64_t>(count);
      if (count > 0 && options_.associate) {
        table.write(
            {messages_.scene(row), static_cast<std::uint64_t>(meeting.first_number) + group, members, time},
            estimate);
      } else if (count > 0) {
        table.write({id, members, time}, estimate);
      }
      if (!options_.steps.every) job_.show_progress(messages_, rows_done += count);
    }
  }

  const FuseOptions& options_;
  Fusion fusion_;
  bool by_object_ = options_.by == GroupBy::object;
  BatchJob job_{options_, {options_.output.path}};
  Terms& terms_ = job_.terms();
  host::MessageTable messages_ = job_.read();
  std::optional<host::EstimateWriter> table_;
};

ExitCode fuse(FuseOptions options) {
  options.needs_ids = !options.associate;
  if (options.associate && options.by == GroupBy::sender)
    throw std::invalid_argument("--associate finds objects, so it needs --by object");
  Fusion fusion = options.fusion;
  fusion.rule = rule_named(options.rule);
  fusion.check();
  if (options.within && options.by == GroupBy::sender)
    throw std::invalid_argument(
        "--within pools each sender's messages about an object, so it needs --by object");
  return FuseRun(options, fusion).run();
}

Command::Run declare_fuse(Flags& flags) {
  const auto options = std::make_shared<FuseOptions>();
  flags.add("--rule", &options->rule, "One of the rules below").required();
  flags.add_choice("--by", &options->by, {{"object", GroupBy::object}, {"sender", GroupBy::sender}},
                   "What a group shares");
  flags.add("--target", &options->ignored_target,
            "Ignored, so that one set of flags can serve both commands");
  add_fusion_flags(flags, *options);
  add_association_flags(flags, *options);
  add_gate_flag(flags, options->sensors);
  add_motion_flags(flags, options->steps);
  add_replay_flag(flags, options->steps);
  add_time_flag(flags, options->steps);
  add_flags(flags, *options);
  return [options] { return fuse(*options); };
}

}  // namespace

Command fuse_command() {
  return {.name = "fuse",
          .summary = "One estimate for each object or sender",
          .examples = {"fusegrad fuse messages.csv --rule information -o map.csv"},
          .reference = rules_help(),
          .declare = declare_fuse};
}

}  // namespace fusegrad::cli
