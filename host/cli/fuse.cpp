#include <algorithm>
#include <memory>
#include <stdexcept>

#include "host/batch/group_batches.hpp"
#include "host/cli/batch_job.hpp"
#include "host/cli/commands.hpp"

namespace fusegrad::cli {
namespace {

enum class GroupBy : std::uint8_t { object, sender };

struct FuseOptions : MathsOptions {
  std::string rule;
  GroupBy by = GroupBy::object;
  std::string ignored_target;
};

ExitCode fuse(const FuseOptions& options) {
  Fusion fusion = options.fusion;
  fusion.rule = rule_named(options.rule);
  fusion.check();
  if (options.within && options.by == GroupBy::sender)
    throw std::invalid_argument(
        "--within pools each sender's messages about an object, so it needs --by object");
  BatchJob job(options, {options.output.path});
  host::MessageTable messages = job.read();
  BatchJob::check_dimension(messages, options.sensors, fusion);
  const auto rows = messages.rows();

  const bool by_object = options.by == GroupBy::object;
  host::Numbering groups;
  host::GroupBatches results(fusion, options.sensors, options.precision, options.within);
  for (const auto& row : rows)
    results.add(groups.number(by_object ? messages.object(row) : messages.sender(row)), row.estimate(),
                nullptr, row.sender);
  results.fuse(job.runtime());
  job.test_agreement(results);

  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (const Status status = results.member_status(i); status != Status::ok)
      job.set_aside(messages, rows[i], status);
  }
  int columns_dim = 0;
  for (Index group = 0; group < groups.size(); ++group) {
    const auto [count, fused] = results.group(group);
    if (count > 0) columns_dim = std::max(columns_dim, fused.dim());
  }
  if (columns_dim == 0) columns_dim = options.sensors.kept_dim(messages.first_dim());

  host::FusedWriter table(job.output().sink(), options.style(columns_dim), by_object ? "object" : "sender");
  std::size_t rows_done = 0;
  for (Index group = 0; group < groups.size(); ++group) {
    const auto [count, fused] = results.group(group);
    if (count > 0) table.write(groups[group], count, fused);
    job.show_progress(messages, rows_done += count);
  }
  return job.finish(messages, "fused");
}

Command::Run declare_fuse(Flags& flags) {
  const auto options = std::make_shared<FuseOptions>();
  flags.add("--rule", &options->rule, "One of the rules below").required();
  flags.add_choice("--by", &options->by, {{"object", GroupBy::object}, {"sender", GroupBy::sender}},
                   "What a group shares");
  flags.add("--target", &options->ignored_target,
            "Ignored, so that one set of flags can serve both commands");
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
