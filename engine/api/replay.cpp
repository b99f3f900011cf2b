/// Results at the multiples of a period.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

#include "engine/memory/variables.hpp"
#include "engine/plan/check.hpp"
#include "engine/plan/pose_lookup.hpp"
#include "engine/plan/preprocessing.hpp"
#include "fusegrad/runtime.hpp"
#include "kernels/tape/tape.hpp"

namespace fusegrad {
namespace {

/// The multiples of a period. Those of a decimal one are as they would be written: 3 × 0.1 is 0.3.
class Ticks {
 public:
  explicit Ticks(double every) : numerator_(every) {
    if (!(every > 0) || std::isinf(every)) engine::refuse("`every` must be a time above 0");
    for (int digits = 0; digits <= 9; ++digits) {
      const double scale = std::pow(10.0, digits);
      if (std::round(every * scale) / scale != every) continue;
      numerator_ = std::round(every * scale);
      denominator_ = scale;
      break;
    }
  }

  [[nodiscard]] double time_of(std::int64_t tick) const {
    return static_cast<double>(tick) * numerator_ / denominator_;
  }

  /// The first tick from which `holds` does, which is near `time`.
  [[nodiscard]] std::int64_t first(double time, const auto& holds) const {
    const double near = time / numerator_ * denominator_;
    if (!(std::abs(near) < 0x1p52)) engine::refuse("`every` is too short for times as large as ", time);
    auto tick = static_cast<std::int64_t>(near) - 2;
    while (!holds(time_of(tick))) ++tick;
    return tick;
  }

  [[nodiscard]] std::int64_t from(double time) const {
    return first(time, [=](double at) { return at >= time; });
  }
  [[nodiscard]] std::int64_t after(double time) const {
    return first(time, [=](double at) { return at > time; });
  }

 private:
  double numerator_;
  double denominator_ = 1;
};

/// The ticks from `begin` up to `end`, for a message or a segment.
struct TickRange {
  Index owner;
  std::int64_t begin;
  std::int64_t end;
};

std::size_t count_rows(const std::vector<TickRange>& ranges) {
  double rows = 0;
  for (const TickRange& range : ranges)
    rows += static_cast<double>(std::max<std::int64_t>(range.end - range.begin, 0));
  if (rows > kMostReplayed) {
    engine::refuse("`every` would take ", static_cast<std::uint64_t>(std::min(rows, 1e19)),
                   " rows, and the limit is ", kMostReplayed,
                   "; choose a longer period, or a shorter `max_age`");
  }
  return static_cast<std::size_t>(rows);
}

template <class T>
std::span<const T> values_in(const ArrayViews& arrays, const char* name) {
  return {static_cast<const T*>(arrays.at(name).data), arrays.at(name).size};
}

/// Some rows of a result.
Results::Values rows_of(const Results::Values& values, std::size_t count,
                        const std::vector<std::size_t>& rows) {
  return std::visit(
      [&]<class T>(const std::vector<T>& all) -> Results::Values {
        const std::size_t width = count > 0 ? all.size() / count : 0;
        std::vector<T> chosen;
        chosen.reserve(rows.size() * width);
        for (const std::size_t row : rows) std::copy_n(&all[row * width], width, std::back_inserter(chosen));
        return chosen;
      },
      values);
}

/// Appends messages that measure nothing to a track's inputs, up to `rows`. The arrays then
/// point into `storage`.
void pad_messages(ArrayViews& arrays, std::size_t rows, Results& storage) {
  const auto pad = [&]<class T>(const char* name, T fill, const std::vector<std::size_t>& shape) {
    auto& values = storage.by_name[name].template emplace<std::vector<T>>(engine::product_of(shape), fill);
    std::ranges::copy(values_in<T>(arrays, name), values.begin());
    arrays[name] = {values, shape};
  };
  const std::size_t dim = arrays.at("mean").size / arrays.at("group").size;
  pad("mean", 0.0, {rows, dim});
  arrays.at("cov").type == VarType::f32 ? pad("cov", INFINITY, {rows, dim, dim})
                                        : pad("cov", double{INFINITY}, {rows, dim, dim});
  const bool has_senders = arrays.contains("sender");
  if (has_senders) pad("sender", Index{}, {rows});
  for (const char* name : {"drift", "drift_time"}) {
    if (!has_senders && arrays.contains(name) && arrays.at(name).size > 1) pad(name, 0.0, {rows});
  }
  for (const auto& [name, size] :
       {std::pair<const char*, std::size_t>{"frame", kernels::kFrameSize}, {"arm", 3}}) {
    if (!arrays.contains(name)) continue;
    if (arrays.at(name).size > size) {
      pad(name, 0.0, {rows, size});
    } else {
      arrays.at(name).shape = std::vector{size};  // One serves the new rows too.
    }
  }
}

/// `stays` has the ticks at which each message is there.
Replay moments_of(const std::vector<TickRange>& stays, std::span<const Index> group, const Ticks& ticks) {
  std::vector<std::tuple<std::int64_t, Index, Index>> rows;
  rows.reserve(count_rows(stays));
  for (const auto& [message, begin, end] : stays) {
    for (std::int64_t tick = begin; tick < end; ++tick) rows.emplace_back(tick, group[message], message);
  }
  std::ranges::sort(rows);
  Replay result;
  for (const auto& [tick, its_group, message] : rows) {
    if (result.time.empty() || result.time.back() != ticks.time_of(tick) ||
        result.group.back() != its_group) {
      result.time.push_back(ticks.time_of(tick));
      result.group.push_back(its_group);
    }
    result.message.push_back(message);
    result.moment.push_back(static_cast<Index>(result.time.size() - 1));
  }
  return result;
}

/// The ticks inside each segment, which belong to its group.
std::vector<TickRange> ticks_of_segments(const ArrayViews& arrays, std::span<const Index> segment_of,
                                         const Ticks& ticks) {
  const auto times = values_in<double>(arrays, "time");
  const auto groups = values_in<Index>(arrays, "group");
  std::map<std::pair<Index, Index>, std::pair<double, double>> segments;
  for (std::size_t i = 0; i < segment_of.size(); ++i) {
    if (segment_of[i] < 0) continue;
    auto& [earliest, latest] =
        segments.try_emplace({groups[i], segment_of[i]}, times[i], times[i]).first->second;
    earliest = std::min(earliest, times[i]);
    latest = std::max(latest, times[i]);
  }
  std::vector<TickRange> ranges;
  for (const auto& [key, span] : segments) {
    TickRange range{key.first, ticks.from(span.first), ticks.after(span.second)};
    if (!ranges.empty() && ranges.back().owner == range.owner)
      range.begin = std::max(range.begin, ranges.back().end);
    ranges.push_back(range);
  }
  return ranges;
}

/// Returns the states at the first `size` ticks of `ranges`, and takes those ticks off them.
Results run_at_ticks(const Runtime& runtime, const Plan& track, ArrayViews arrays, const Ticks& ticks,
                     std::span<TickRange>& ranges, std::size_t size) {
  std::vector<double> times;
  std::vector<Index> groups;
  std::ranges::copy(values_in<double>(arrays, "time"), std::back_inserter(times));
  std::ranges::copy(values_in<Index>(arrays, "group"), std::back_inserter(groups));
  const std::size_t count = times.size();
  while (times.size() < count + size) {
    auto& [group, begin, end] = ranges.front();
    for (; begin < end && times.size() < count + size; ++begin) times.push_back(ticks.time_of(begin));
    groups.resize(times.size(), group);
    if (begin >= end) ranges = ranges.subspan(1);
  }
  Results padded;
  if (size > 0) {
    pad_messages(arrays, times.size(), padded);
    arrays["time"] = times;
    arrays["group"] = groups;
  }
  Results all = track.run(runtime, arrays);
  std::vector<std::size_t> rows;
  for (std::size_t row = count; row < times.size(); ++row) {
    if (all.get<Status>("status")[row] == Status::ok) rows.push_back(row);
  }
  all.by_name["time"] = times;
  all.by_name["group"] = groups;
  Results results;
  for (const char* name : {"new_mean", "new_cov", "segment", "time", "group"})
    results.by_name[name] = rows_of(all.by_name.at(name), times.size(), rows);
  return results;
}

}  // namespace

double next_multiple(double time, double every) {
  const Ticks ticks(every);
  return std::abs(time / every) < 0x1p51 ? ticks.time_of(ticks.from(time)) : time;
}

Replay replay(std::span<const double> time, std::span<const Index> group, const Keys& keys, double every,
              double max_age, std::optional<double> until) {
  const Ticks ticks(every);
  const auto fits = [&](std::size_t size) { return size == 0 || size == time.size(); };
  if (group.size() != time.size() || !fits(keys.sender.size()) || keys.object.size() != keys.sender.size() ||
      !fits(keys.counter.size()) || !fits(keys.epoch.size()))
    engine::refuse("a replay needs one time, one group and perhaps one of each key for every message");
  if (!(max_age >= 0)) engine::refuse("`max_age` must be 0 or more");
  std::vector<Index> order(engine::checked_count(time.size()));
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](Index message) { return !std::isfinite(time[message]); });
  std::ranges::stable_sort(order, {}, [&](Index message) { return time[message]; });
  if (order.empty()) return {};

  const double last = std::max(time[order.back()], until.value_or(time[order.back()]));
  const auto rank = [&](Index i) {
    return std::tuple(keys.epoch.empty() ? 0 : keys.epoch[i], keys.counter.empty() ? 0 : keys.counter[i],
                      keys.counter.empty() ? time[i] : 0, -i);
  };
  std::vector<TickRange> stays;
  std::map<std::pair<Index, Index>, std::size_t> newest;
  for (const Index i : order) {
    const auto too_old = [&](double at) { return at - time[i] > max_age; };
    const TickRange own{i, ticks.from(time[i]),
                        too_old(last) ? ticks.first(time[i] + max_age, too_old) : ticks.after(last)};
    if (!keys.sender.empty()) {
      auto [entry, is_new] = newest.try_emplace({keys.sender[i], keys.object[i]}, stays.size());
      if (!is_new && rank(i) < rank(stays[entry->second].owner)) continue;
      if (!is_new) stays[entry->second].end = std::min(stays[entry->second].end, own.begin);
      entry->second = stays.size();
    }
    stays.push_back(own);
  }

  return moments_of(stays, group, ticks);
}

Results Plan::resample(const Runtime& runtime, const ArrayViews& inputs, double every) const {
  Results all;
  resample(runtime, inputs, every, [&](Results part, bool /*is_last*/) {
    all.by_name.merge(part.by_name);
    part.by_name.erase("status");
    for (const auto& [name, values] : part.by_name) {
      std::visit(
          [&more = values]<class T>(std::vector<T>& so_far) {
            std::ranges::copy(std::get<std::vector<T>>(more), std::back_inserter(so_far));
          },
          all.by_name.at(name));
    }
  });
  return all;
}

/// A first run finds the segments. In each later one, a message that measures nothing stands at each multiple
/// of that part. A part is at least as long as the messages, so the time stays linear.
void Plan::resample(const Runtime& runtime, const ArrayViews& inputs, double every,
                    const std::function<void(Results, bool)>& visit) const {
  const Ticks ticks(every);
  const engine::Step& last = steps_->fewest().back();
  if (!last.declaration->tracks() || last.operation.motion.model.empty())
    engine::refuse("`every` needs a track with a `motion`");
  Operation filter = operation();
  filter.motion.smooth = false;
  Results first = Plan(filter).with_groups(groups_).run(runtime, inputs);
  const std::size_t state_size =
      std::visit([](const auto& values) { return values.size(); }, first.by_name.at("new_cov")) /
      std::max<std::size_t>(first.get<Index>("segment").size(), 1);
  first.by_name.erase("new_cov");

  // The added messages have no sender and no pose, so the given ones are converted by themselves.
  std::optional<engine::PoseLookup> lookup;
  ArrayViews arrays = operation().poses ? lookup.emplace(*operation().poses, inputs, true).arrays() : inputs;
  const std::span<const engine::Step> steps = steps_->choose(arrays);
  Results converted;
  if (steps.size() > 1) {
    const engine::BoundSteps bound(steps, arrays);
    const engine::BoundStep& conversion = bound.steps.front();
    const auto layouts = engine::possible_results(*conversion.step, conversion.arrays, {});
    converted = Plan(conversion.step->operation).run(runtime, conversion.arrays, {"new_frame"});
    arrays = bound.steps.back().arrays;
    for (const std::string& name : conversion.passes) {
      arrays[name] =
          std::visit([&](const auto& values) { return ArrayView(values, layouts.at("new_" + name).shape); },
                     converted.by_name.at("new_" + name));
    }
  }
  if (const auto matrix = arrays.find("matrix");
      matrix != arrays.end() && matrix->second.shape && matrix->second.shape->size() > 2)
    engine::refuse("`every` needs one matrix for all messages");

  Operation converted_track = steps.back().operation;
  converted_track.poses = nullptr;
  const Plan track = Plan(converted_track).with_groups(groups_);
  std::vector<TickRange> ranges = ticks_of_segments(arrays, first.get<Index>("segment"), ticks);
  constexpr std::size_t kNumbersInAPart = std::size_t{1} << 23;
  const std::size_t part_size = std::max(arrays.at("group").size, kNumbersInAPart / (state_size + 8));
  std::span<TickRange> rest = ranges;
  std::size_t left = count_rows(ranges);
  do {
    const std::size_t size = std::min(left, part_size);
    Results part = run_at_ticks(runtime, track, arrays, ticks, rest, size);
    part.by_name["status"] = first.by_name.at("status");
    visit(std::move(part), (left -= size) == 0);
  } while (left > 0);
}

}  // namespace fusegrad
