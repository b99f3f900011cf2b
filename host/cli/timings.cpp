#include "host/cli/timings.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <ctime>
#include <map>
#include <numeric>
#include <stdexcept>
#include <thread>

#include <fmt/chrono.h>
#include <fmt/ranges.h>
#include <simdjson.h>

namespace fusegrad::cli {
namespace {

using Clock = std::chrono::steady_clock;

double quantile_of(std::vector<double> values, double share) {
  std::ranges::sort(values);
  const double place = share * static_cast<double>(values.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)], place - std::floor(place));
}

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double time_calls(const std::function<void()>& call, std::size_t count) {
  const auto start = Clock::now();
  for (std::size_t done = 0; done < count; ++done) call();
  return seconds_since(start);
}

double mean_of(const std::vector<double>& values) {
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

double median_of(const std::vector<double>& values) { return quantile_of(values, 0.5); }

double deviation_of(const std::vector<double>& values) {
  double squares = 0;
  for (const double mean = mean_of(values); const double value : values)
    squares += (value - mean) * (value - mean);
  return std::sqrt(squares / static_cast<double>(values.size() - 1));
}

void add_entries(std::vector<std::string>& entries, const Timing& timing, std::size_t family) {
  const auto add = [&](const std::string& suffix, const std::string& kind, double seconds,
                       double cpu_seconds) {
    entries.push_back(fmt::format(
        R"(    {{"name": "{0}{1}", "family_index": {2}, "per_family_instance_index": 0, "run_name": "{0}", )"
        R"("repetitions": {3}, "threads": 1, {4}, "real_time": {5:.6g}, "cpu_time": {6:.6g}, "time_unit": "ns"}})",
        timing.name, suffix, family, timing.seconds.size(), kind, 1e9 * seconds, 1e9 * cpu_seconds));
  };
  for (std::size_t at = 0; at < timing.seconds.size(); ++at) {
    add("",
        fmt::format(
            R"("run_type": "iteration", "repetition_index": {}, "iterations": {}, "items_per_second": {:.6g})",
            at, timing.iterations, static_cast<double>(timing.items) / timing.seconds[at]),
        timing.seconds[at], timing.cpu_seconds[at]);
  }
  for (const auto& [name, of] :
       {std::pair{"mean", &mean_of}, {"median", &median_of}, {"stddev", &deviation_of}}) {
    add(std::string("_") + name,
        fmt::format(
            R"("run_type": "aggregate", "aggregate_name": "{}", "aggregate_unit": "time", "iterations": {})",
            name, timing.seconds.size()),
        of(timing.seconds), of(timing.cpu_seconds));
  }
}

double seconds_in(simdjson::dom::element entry) {
  static const std::map<std::string_view, double> kUnits{{"ns", 1e-9}, {"us", 1e-6}, {"ms", 1e-3}, {"s", 1}};
  const auto unit = kUnits.find(entry["time_unit"].get_string().value());
  const double time = entry["real_time"].get_double().value();
  if (unit == kUnits.end()) throw std::runtime_error("its time_unit is none of ns, us, ms and s");
  if (time <= 0) throw std::runtime_error("its real_time is not above 0");
  return time * unit->second;
}

}  // namespace

double Timing::median() const { return median_of(seconds); }

double Timing::spread() const {
  return (quantile_of(seconds, 0.75) - quantile_of(seconds, 0.25)) / 2 / median();
}

void measure(std::span<const std::function<void()>> calls, std::span<Timing> timings) {
  constexpr double kShortestRepetition = 2e-3;
  constexpr double kSecondsForEach = 2;
  constexpr int kFewestRepetitions = 5;
  constexpr int kMostRepetitions = 21;
  for (std::size_t at = 0; at < calls.size(); ++at) {
    calls[at]();  // The first call makes room.
    while (time_calls(calls[at], timings[at].iterations) < kShortestRepetition) timings[at].iterations *= 2;
  }
  const auto start = Clock::now();
  const auto has_time = [&] {
    return seconds_since(start) < kSecondsForEach * static_cast<double>(calls.size());
  };
  for (int round = 0; round < kFewestRepetitions || (round < kMostRepetitions && has_time()); ++round) {
    for (std::size_t at = 0; at < calls.size(); ++at) {
      const auto count = static_cast<double>(timings[at].iterations);
      const std::clock_t before = std::clock();
      timings[at].seconds.push_back(time_calls(calls[at], timings[at].iterations) / count);
      timings[at].cpu_seconds.push_back(static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC / count);
    }
  }
}

Change change_between(const Timing& before, const Timing& after) {
  const double ratio = after.median() / before.median();
  const double noise = 1 + std::max(0.05, 2 * (before.spread() + after.spread()));
  if (ratio > noise) return Change::slower;
  return ratio < 1 / noise ? Change::faster : Change::none;
}

std::string as_json(const Machine& machine, std::span<const Timing> timings) {
  std::vector<std::string> entries;
  for (std::size_t family = 0; const Timing& timing : timings) add_entries(entries, timing, family++);
  return fmt::format(R"({{
  "context": {{"date": "{:%FT%T}+00:00", "executable": "fusegrad {}", "num_cpus": {}, "backend": "{}", "instruction_set": "{}", "threads": "{}"}},
  "benchmarks": [
{}
  ]
}}
)",
                     fmt::gmtime(std::time(nullptr)), FUSEGRAD_VERSION, std::thread::hardware_concurrency(),
                     machine.backend, machine.instruction_set, machine.threads, fmt::join(entries, ",\n"));
}

std::vector<Timing> read_timings(const std::string& path) {
  std::vector<Timing> timings;
  std::string place = path;
  try {
    simdjson::dom::parser parser;
    const simdjson::dom::element all = parser.load(path);
    if (!all["benchmarks"].is_array()) throw std::runtime_error("it has no list of benchmarks");
    for (std::size_t number = 0; const simdjson::dom::element entry : all["benchmarks"].get_array()) {
      place = fmt::format("{}: benchmark {}", path, ++number);
      if (entry["aggregate_name"].error() == simdjson::SUCCESS) continue;
      const std::string name(entry["name"].get_string().value());
      if (std::ranges::count(timings, name, &Timing::name) == 0) timings.push_back({name});
      std::ranges::find(timings, name, &Timing::name)->seconds.push_back(seconds_in(entry));
    }
  } catch (const simdjson::simdjson_error& failure) {
    throw std::runtime_error(place + ": no timings from fusegrad bench --format json can be read here. " +
                             failure.what());
  } catch (const std::runtime_error& failure) {
    throw std::runtime_error(place + ": " + failure.what());
  }
  if (timings.empty()) throw std::runtime_error(path + ": it has no timings");
  return timings;
}

}  // namespace fusegrad::cli
