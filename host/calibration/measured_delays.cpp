#include "host/calibration/measured_delays.hpp"

#include <algorithm>
#include <cmath>

#include "fusegrad/fit.hpp"
#include "host/arrays/array_rows.hpp"
#include "host/arrays/estimate_view.hpp"
#include "host/calibration/delays.hpp"

namespace fusegrad::host {
namespace {

/// Returns the rows that a scan can use, and whose sender passes the test.
std::vector<Index> timed_rows(const Sample& all, const auto& takes_sender) {
  std::vector<Index> rows = all.row;
  std::erase_if(rows, [&](Index row) {
    return all.status[row] != Status::ok || !std::isfinite(all.time[row]) || !takes_sender(all.sender[row]);
  });
  return rows;
}

/// Some messages as the inputs of `track`, which softens their outliers.
struct Tracked {
  Tracked(const Likelihood& everything, const Point& point, const std::vector<Index>& rows,
          std::vector<Index> groups)
      : messages(everything.problem(), everything.unknowns(),
                 everything.sample().subset(rows, std::move(groups))),
        inputs(messages.inputs_at(point)),
        track(messages.operation()) {
    track.motion = everything.problem().settings.motion;
  }

  Likelihood messages;
  Likelihood::Inputs inputs;
  Operation track;
};

/// Returns the states that all other senders give, by object and corrected time.
PoseTable states_without(const Likelihood& everything, const Point& point, Index sender) {
  const Sample& all = everything.sample();
  const std::vector<Index> rows = timed_rows(all, [&](Index other) { return other != sender; });
  Tracked others(everything, point, rows, picked(all.group, 1, rows));
  others.track.motion.smooth = true;
  const Plan plan(others.track);
  const Results found = plan.run(everything.problem().runtime, others.inputs.arrays);
  const std::size_t k = plan.result_names().size();
  const std::vector<double>& delays = others.inputs.tables.at("delay").values;
  std::vector<Index> objects;
  std::vector<double> times;
  EstimateColumns states;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const EstimateView state{row_of(found.get<double>("new_mean"), i, k),
                             row_of(found.get<double>("new_cov"), i, k * k)};
    if (!std::ranges::all_of(state.cov, [](double entry) { return std::isfinite(entry); })) continue;
    states.append(state);
    objects.push_back(all.object[rows[i]]);
    times.push_back(all.time[rows[i]] - delays[all.sender[rows[i]]]);
  }
  return {StateSpace(plan.result_names()), static_cast<int>(k), objects, times, states.mean, states.cov};
}

struct Shift {
  Eigen::Index unknown = 0;
  double seconds = 0;
  double misfit = INFINITY;
};

/// Each of the sender's messages is a track of its own, whose prior is the others' state.
Shift best_shift(const Likelihood& everything, const Point& point, Index sender, Eigen::Index unknown) {
  const Sample& all = everything.sample();
  const std::vector<Index> rows =
      enough_for_a_scan(timed_rows(all, [&](Index other) { return other == sender; }));
  if (rows.size() < kFewestScanned) return {};
  const PoseTable states = states_without(everything, point, sender);
  Tracked own(everything, point, rows, counting(rows.size()));
  own.track.motion.restart_after = 0;
  const Plan plan(own.track);
  const std::size_t k = states.size();
  const auto misfit_at = [&](double delay) {
    EstimateColumns priors;
    for (const Index row : rows) {
      const auto state = states.at(all.object[row], all.time[row] - delay);
      const std::vector<double> values = state ? state->values : std::vector<double>(k * (k + 1), NAN);
      priors.append({std::span(values).first(k), std::span(values).subspan(k)});
    }
    ArrayViews arrays = own.inputs.arrays;
    arrays.insert(
        {{"prior_mean", {priors.mean, {rows.size(), k}}}, {"prior_cov", {priors.cov, {rows.size(), k, k}}}});
    const Results found = plan.run(everything.problem().runtime, arrays, {"innovation", "doubt"});
    const SenderFit fit = sender_fits(only(arrays, {"time", "group"}), found).front();
    return fit.count < std::max(rows.size() / 3, kFewestScanned) ? INFINITY : fit.nis;
  };
  const double start = own.inputs.tables.at("delay").values[sender];
  const auto [first, last] = std::ranges::minmax(picked(all.time, 1, rows));
  const double best = scan_delays(start, last - first, misfit_at);
  const double misfit = misfit_at(best);
  return misfit < misfit_at(start) / 4 ? Shift{unknown, best - start, misfit} : Shift{};
}

/// Returns the few senders that fit worst, of those that fit badly.
std::vector<Index> misfits(const Likelihood& everything, const Point& point) {
  constexpr std::size_t kMostScanned = 6;
  const Sample& all = everything.sample();
  const std::vector<Index> rows = timed_rows(all, [](Index /*sender*/) { return true; });
  const Tracked together(everything, point, rows, picked(all.group, 1, rows));
  ArrayViews arrays = together.inputs.arrays;
  const Results found = everything.problem().runtime.apply(together.track, arrays, {"innovation", "doubt"});
  arrays["sender"] = together.messages.sample().sender;
  const std::vector<SenderFit> fits = sender_fits(arrays, found);
  std::vector<Index> senders = counting(fits.size());
  std::erase_if(senders, [&](Index sender) { return !(fits[sender].nis > kFitsAlready); });
  std::ranges::sort(senders, std::greater(), [&](Index sender) { return fits[sender].nis; });
  senders.resize(std::min(senders.size(), kMostScanned));
  return senders;
}

}  // namespace

/// One wrong clock makes the others fit badly too, so each round moves only the sender that then fits best.
void find_measured_delays(Likelihood& everything, Point& point) {
  for (Index round = 1; round < everything.unknowns().senders(); ++round) {
    Shift best;
    for (const Index sender : misfits(everything, point)) {
      if (const auto unknown = everything.unknowns().find("delay", sender, 0))
        best = std::ranges::min(best, best_shift(everything, point, sender, *unknown), {}, &Shift::misfit);
    }
    if (std::isinf(best.misfit)) return;
    point[best.unknown] += best.seconds;
  }
}

}  // namespace fusegrad::host
