#include "host/cli/outputs.hpp"

#include <algorithm>
#include <filesystem>
#include <map>
#include <ranges>
#include <stdexcept>

#include <fmt/format.h>

#include "host/io/csv_writer.hpp"

namespace fusegrad::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kRejectsShown = 5;

bool same_file(const std::string& a, const std::string& b) {
  if (a.empty() || b.empty() || a == "-" || b == "-" || fs::is_other(a)) return false;
  return fs::weakly_canonical(fs::absolute(a)) == fs::weakly_canonical(fs::absolute(b));
}

const std::string& checked_output(const BatchOptions& options, const std::string& other_input) {
  std::vector<std::string> inputs = options.files;
  inputs.push_back(other_input);
  for (const std::string& input : inputs) {
    if (same_file(input, options.output) || same_file(input, options.rejects)) {
      throw std::invalid_argument(input + " is an input, so the output needs another name");
    }
  }
  if (same_file(options.output, options.rejects) || (options.output == "-" && options.rejects == "-")) {
    throw std::invalid_argument("the results and the rejects need a file each");
  }
  return options.output;
}

void write_rejects(host::OutputFile& file, const std::vector<host::Reject>& rejects,
                   const std::vector<std::string>& paths) {
  host::CsvWriter table(file);
  table.texts({"file", "line", "sender", "object", "counter", "reason"});
  table.end_row();
  for (const host::Reject& reject : rejects) {
    table.text(paths[reject.file]);
    table.integer(reject.line);
    table.texts({reject.sender, reject.object, reject.counter, to_string(reject.reason)});
    table.end_row();
  }
  file.commit();
}

std::string count_by_reason(const std::vector<host::Reject>& rejects) {
  std::map<Status, std::size_t> counts;
  for (const host::Reject& reject : rejects) ++counts[reject.reason];
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [reason, count] : counts) parts.push_back(fmt::format("{} {}", count, to_string(reason)));
  return parts.empty() ? "" : fmt::format(" ({})", fmt::join(parts, ", "));
}

}  // namespace

int empty_table_dim(const host::MessageTable& messages, const BatchOptions& options) {
  return options.sensors.axes.empty() ? messages.first_dim() : static_cast<int>(options.sensors.axes.size());
}

void check_dimension(const host::MessageTable& messages, const BatchOptions& options,
                     const std::optional<Fusion>& fusion) {
  int dim = messages.first_dim();
  for (const auto& row : messages.rows()) dim = std::max(dim, static_cast<int>(row.dim));
  if (!options.sensors.fits(dim)) {
    throw std::invalid_argument(fmt::format("--axes and --angles must name axes from 0 to {}", dim - 1));
  }
  if (!options.sensors.axes.empty()) dim = static_cast<int>(options.sensors.axes.size());
  if (fusion && dim > fusion->max_dim()) {
    throw std::invalid_argument(
        fmt::format("optimal weights stop at d = {}; use --weights equal", fusion->max_dim()));
  }
}

Outputs::Outputs(const BatchOptions& options, const std::string& other_input)
    : results_(checked_output(options, other_input)) {
  if (!options.rejects.empty()) rejects_.emplace(options.rejects);
}

ExitCode Outputs::finish(host::MessageTable& messages, std::string_view outcome) {
  const std::vector<host::Reject> rejects = messages.take_rejects();
  if (rejects_) write_rejects(*rejects_, rejects, messages.paths());
  results_.commit();

  for (const host::Reject& reject : rejects | std::views::take(kRejectsShown)) {
    fmt::print(stderr, "{}:{}: {}{}{}\n", messages.paths()[reject.file], reject.line,
               to_string(reject.reason), reject.cause.empty() ? "" : ": ", reject.cause);
  }
  if (rejects.size() > kRejectsShown) fmt::print(stderr, "... and {} more\n", rejects.size() - kRejectsShown);
  fmt::print(stderr, "{} rows read: {} {}, {} superseded, {} set aside{}\n", messages.rows_read(),
             messages.rows_read() - messages.superseded() - rejects.size(), outcome, messages.superseded(),
             rejects.size(), count_by_reason(rejects));
  const auto filtered_as_asked = [](const host::Reject& reject) { return reject.reason == Status::gated; };
  if (rejects_ || std::ranges::all_of(rejects, filtered_as_asked)) return kDone;
  fmt::print(stderr, "Add --rejects FILE to get the list of rows set aside, and exit code 0.\n");
  return kRowsSetAside;
}

}  // namespace fusegrad::cli
