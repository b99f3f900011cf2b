/// The command that times jobs on this machine.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <memory>
#include <regex>

#include <fmt/format.h>

#include "host/benchmark/workload.hpp"
#include "host/cli/batch_flags.hpp"
#include "host/cli/command.hpp"
#include "host/cli/timings.hpp"

namespace fusegrad::cli {
namespace {

struct BenchOptions {
  host::Options common{host::kForRuntime};
  std::vector<std::string> jobs;
  std::vector<double> dims;
  std::vector<double> items;
  std::vector<double> group_sizes;
  bool shuffled = false;
  std::optional<Precision> precision;
  bool as_json = false;
  std::string earlier;

  [[nodiscard]] bool chooses_cases() const {
    return !jobs.empty() || !dims.empty() || !items.empty() || !group_sizes.empty() || shuffled || precision;
  }
};

struct Case {
  const bench::Job* job;
  bench::Size size;

  [[nodiscard]] std::string name() const {
    return fmt::format("{}/dim:{}/items:{}{}{}/{}", job->name, size.dim, size.items,
                       size.group_size > 0 ? fmt::format("/group_size:{}", size.group_size) : "",
                       size.order == bench::Order::shuffled ? "/shuffled" : "",
                       size.precision == Precision::f64 ? "f64" : "f32");
  }
};

Case case_named(const std::string& name, const std::string& path) try {
  static const std::regex kName(
      R"(([a-z-]+)/dim:(\d{1,9})/items:(\d{1,9})(?:/group_size:(\d{1,9}))?(/shuffled)?/f(32|64))");
  std::smatch parts;
  if (name.size() > 200 || !std::regex_match(name, parts, kName))
    throw std::invalid_argument("this command has no such benchmark");
  const bench::Job& job = bench::job_named(parts.str(1));
  return {&job, size_for(job, {.dim = std::stoi(parts[2]),
                               .items = std::stoul(parts[3]),
                               .group_size = parts[4].matched ? std::stoi(parts[4]) : 0,
                               .precision = parts[6] == "64" ? Precision::f64 : Precision::f32,
                               .order = parts[5].matched ? bench::Order::shuffled : bench::Order::equal})};
} catch (const std::invalid_argument& failure) {
  throw std::runtime_error(path + ": " + name + ": " + failure.what());
}

std::vector<int> whole_numbers(const char* flag, const std::vector<double>& given,
                               std::vector<int> otherwise) {
  if (!given.empty()) otherwise.clear();
  for (const double number : given) {
    if (number < 1 || number > bench::kMostEntries || number != std::floor(number))
      throw std::invalid_argument(
          fmt::format("{} takes whole numbers from 1 to {}, and not {}", flag, bench::kMostEntries, number));
    otherwise.push_back(static_cast<int>(number));
  }
  return otherwise;
}

std::vector<const bench::Job*> jobs_of(const BenchOptions& options) {
  std::vector<const bench::Job*> chosen;
  const bool takes_all = options.jobs == std::vector<std::string>{"all"};
  for (const bench::Job& job : bench::jobs()) {
    if (takes_all || (options.jobs.empty() && std::ssize(chosen) < bench::kHeadlineJobs))
      chosen.push_back(&job);
  }
  for (std::size_t at = 0; !takes_all && at < options.jobs.size(); ++at)
    chosen.push_back(&bench::job_named(options.jobs[at]));
  return chosen;
}

/// A size that a job cannot have is a mistake only if both were named.
std::vector<Case> cases_of(const BenchOptions& options) {
  const bool is_named = !options.dims.empty() && !options.jobs.empty() && options.jobs.front() != "all";
  std::vector<bench::Size> sizes;
  for (const int dim : whole_numbers("--dim", options.dims, {2, 3, 6, 12, 32})) {
    if (dim > kMaxDim)
      throw std::invalid_argument(fmt::format("--dim is at most {}, and not {}", kMaxDim, dim));
    for (const std::size_t items : whole_numbers("--items", options.items, {0})) {
      for (const int group_size : whole_numbers("--group-size", options.group_sizes, {0}))
        sizes.push_back({dim, items, group_size, options.precision.value_or(Precision::f64),
                         options.shuffled ? bench::Order::shuffled : bench::Order::equal});
    }
  }
  std::vector<Case> cases;
  for (const bench::Job* job : jobs_of(options)) {
    for (const bench::Size& size : sizes) {
      if (!is_named && !job->suits(size.dim)) continue;
      const Case next{job, size_for(*job, size)};
      if (std::ranges::count(cases, next.name(), &Case::name) == 0) cases.push_back(next);
    }
  }
  return cases;
}

/// The first cases that are of one job, and that fit in memory together.
std::span<const Case> next_together(std::span<const Case> cases) {
  std::size_t count = 0;
  for (std::size_t entries = 0; count < cases.size() && cases[count].job == cases[0].job; ++count) {
    entries += cases[count].size.items * cases[count].size.dim * cases[count].size.dim;
    if (count > 0 && entries > bench::kMostEntries / 16) break;
  }
  return cases.first(count);
}

std::string with_unit(double seconds) {
  for (const char* unit : {"s", "ms", "us"}) {
    if (seconds >= 1) return fmt::format("{:.{}f} {}", seconds, seconds < 10 ? 2 : 1, unit);
    seconds *= 1000;
  }
  return fmt::format("{:.1f} ns", seconds);
}

std::string comparison(const Timing& now, const std::vector<Timing>& earlier) {
  if (earlier.empty()) return "";
  const auto before = std::ranges::find(earlier, now.name, &Timing::name);
  if (before == earlier.end()) return fmt::format("{:>11}  not in the file", "");
  const double ratio = now.median() / before->median();
  const Change change = change_between(*before, now);
  return fmt::format("{:>11}  {}", with_unit(before->median()),
                     change == Change::none ? "within the noise"
                                            : fmt::format("{:.2f} times as {}", std::max(ratio, 1 / ratio),
                                                          change == Change::faster ? "fast" : "slow"));
}

void print_row(std::FILE* out, const Case& own, const Timing& timing, const std::vector<Timing>& earlier) {
  const bench::Size& size = own.size;
  const std::string group =
      size.group_size > 0
          ? fmt::format("{}{}", size.order == bench::Order::shuffled ? "~" : "", size.group_size)
          : "-";
  fmt::print(out, "{:<20}{:>4}{:>10}{:>7}{:>5}{:>11}{:>11}{:>7.1f}%{}\n", own.job->name, size.dim, size.items,
             group, size.precision == Precision::f64 ? "f64" : "f32",
             with_unit(timing.median() / static_cast<double>(size.items)), with_unit(timing.median()),
             100 * timing.spread(), comparison(timing, earlier));
  std::fflush(out);
}

ExitCode run_bench(const BenchOptions& options) {
  const std::vector<Timing> earlier =
      options.earlier.empty() ? std::vector<Timing>() : read_timings(options.earlier);
  std::vector<Case> cases;
  if (earlier.empty() || options.chooses_cases()) {
    cases = cases_of(options);
  } else {
    for (const Timing& timing : earlier) cases.push_back(case_named(timing.name, options.earlier));
  }
  const RuntimeOptions& where = options.common.runtime;
  const Runtime runtime(where);
  const Machine machine{where.backend, Runtime::instruction_sets().front(), where.threads};

  std::FILE* const table = options.as_json ? stderr : stdout;
  const bool shows_table = !options.as_json || !earlier.empty();
  if (shows_table) {
    fmt::print(
        table,
        "Median times on {}, with {}. The CPU has {}.\n\n{:<20}{:>4}{:>10}{:>7}{:>5}{:>11}{:>11}{:>8}{}\n",
        machine.backend, where.threads > 0 ? fmt::format("--threads {}", where.threads) : "every core",
        machine.instruction_set, "job", "d", "items", "group", "", "an item", "a call", "spread",
        earlier.empty() ? "" : "     before  now");
  }
  std::vector<Timing> timings;
  while (timings.size() < cases.size()) {
    const std::span<const Case> some = next_together(std::span(cases).subspan(timings.size()));
    std::vector<std::function<void()>> calls;
    for (const Case& own : some) {
      calls.push_back(bench::Workload(*own.job, own.size).runner(runtime));
      timings.push_back({own.name(), own.size.items});
    }
    const std::span<Timing> found = std::span(timings).last(some.size());
    measure(calls, found);
    for (std::size_t at = 0; shows_table && at < some.size(); ++at)
      print_row(table, some[at], found[at], earlier);
  }
  if (options.as_json) fmt::print("{}", as_json(machine, timings));
  return kDone;
}

std::string jobs_help() {
  std::string text = "Jobs:\n";
  for (const bench::Job& job : bench::jobs()) text += fmt::format("  {:<22}{}\n", job.name, job.summary);
  return text;
}

}  // namespace

Command bench_command() {
  const auto options = std::make_shared<BenchOptions>();
  BenchOptions& own = *options;
  const host::Choice precision{{"f64", "f32"}, host::Choice::kNone, [&own](std::size_t chosen) {
                                 own.precision = static_cast<Precision>(chosen);
                               }};
  const host::Choice format{{"table", "json"}, 0, [&own](std::size_t chosen) { own.as_json = chosen == 1; }};
  return {.name = "bench",
          .summary = "How long jobs take on this machine",
          .examples = {"fusegrad bench --job through --dim 3 --items 5,1000,1e6",
                       "fusegrad bench --format json > before.json", "fusegrad bench --compare before.json"},
          .reference = jobs_help(),
          .flags = flags_of(
              own.common,
              {{"--job", &own.jobs, "Some of the jobs below, or all (default: the first four)"},
               {"--dim", &own.dims, "The axes of an estimate (default: 2,3,6,12,32)"},
               {"--items", &own.items, "The estimates in a call (default: a million / dim^2)"},
               {"--group-size", &own.group_sizes, "The members of a group (default: 8, and 100 for a track)"},
               {"--shuffled", &own.shuffled, "Put each member in a group at random"},
               {"--precision", precision, "Of the covariances and the arithmetic (default: f64)"},
               {"--format", format, "json is the form of Google Benchmark"},
               {"--compare", &own.earlier,
                "Say what has changed since this JSON file; by default, run its jobs"}}),
          .run = [options] { return run_bench(*options); }};
}

}  // namespace fusegrad::cli
