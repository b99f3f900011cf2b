#include <memory>

#include "host/cli/commands.hpp"
#include "host/cli/meetings.hpp"

namespace fusegrad::cli {
namespace {

ExitCode write_groups(const MathsOptions& options) {
  BatchJob job(options, {options.output.path});
  host::MessageTable messages = job.read();
  job.check_dimension(messages, job.terms().sensors(), std::nullopt);
  for_each_meeting(job, messages, &BatchJob::Row::object, [&](const Meeting& meeting) {
    host::EstimateWriter table(job.output().sink(), {.format = options.output.format()},
                               {"scene", "sender", "object", "group"}, "association");
    table.write_header();
    for (std::size_t i = 0; i < meeting.rows.size(); ++i) {
      const BatchJob::Row& row = meeting.rows[i];
      if (meeting.status[i] != Status::ok) {
        job.set_aside(messages, row, meeting.status[i]);
        continue;
      }
      table.write({messages.scene(row), messages.sender(row), messages.object(row),
                   static_cast<std::uint64_t>(meeting.group[i])});
    }
  });
  return job.finish(messages, "associated");
}

Command::Run declare_associate(Flags& flags) {
  const auto options = std::make_shared<MathsOptions>();
  options->needs_ids = false;
  flags
      .add("--gate", &options->associate,
           "Messages may be of one object within this probability, as in 0.999")
      .required();
  add_scene_flag(flags, *options);
  add_motion_flags(flags, options->steps);
  add_time_flag(flags, options->steps);
  add_flags(flags, *options);
  return [options] { return write_groups(*options); };
}

}  // namespace

Command associate_command() {
  return {.name = "associate",
          .summary = "Which messages are about one object, for senders that share no ids",
          .examples = {"fusegrad associate tracks.csv --scene frame --gate 0.999"},
          .declare = declare_associate};
}

}  // namespace fusegrad::cli
