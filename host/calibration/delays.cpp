#include "host/calibration/delays.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>

#include "host/arrays/array_rows.hpp"
#include "host/arrays/estimate_view.hpp"
#include "host/calibration/measured_delays.hpp"

namespace fusegrad::host {
namespace {

constexpr std::size_t kScannedRows = 96;

double median_of(std::vector<double> values) {
  std::ranges::nth_element(values, values.begin() + std::ssize(values) / 2);
  return values[values.size() / 2];
}

class DelayScan {
 public:
  DelayScan(Likelihood& everything, const Point& point)
      : everything_(everything),
        problem_(everything.problem()),
        all_(everything.sample()),
        delays_(everything.unknowns().at(point).at("delay").values),
        rows_(everything.unknowns().senders()),
        table_(problem_.truth) {
    for (const Index row : all_.row) {
      if (all_.status[row] != Status::ok || !std::isfinite(all_.time[row])) continue;
      rows_[all_.sender[row]].push_back(row);
      first_ = std::min(first_, all_.time[row]);
      last_ = std::max(last_, all_.time[row]);
    }
    if (problem_.evidence != Evidence::innovation) return;
    const auto busiest =
        static_cast<Index>(std::ranges::max_element(rows_, {}, &std::vector<Index>::size) - rows_.begin());
    leader_ = everything.unknowns().learning().anchor.value_or(busiest);
    follow_the_leader(point);
  }

  void run(Index sender, Point& point) {
    const std::optional<Eigen::Index> unknown = everything_.unknowns().find("delay", sender, 0);
    if (!unknown || sender == leader_) return;
    const std::vector<Index> rows =
        table_ != nullptr ? enough_for_a_scan(rows_[sender]) : pairs_among(rows_[sender]);
    if (rows.size() < kFewestScanned) return;
    Likelihood some(problem_, everything_.unknowns(), all_.subset(rows, counting(rows.size())));
    Results common = some.convert(some.inputs_at(point).arrays);
    const auto misfit_at = [&](double delay) {
      if (problem_.settings.poses) {
        const Point moved = point + (delay - delays_[sender]) * Point::Unit(point.size(), *unknown);
        common = some.convert(some.inputs_at(moved).arrays);
      }
      return misfit(some.sample(), common, delay);
    };
    const double at_start = misfit_at(delays_[sender]);
    if (at_start < kFitsAlready * static_cast<double>(dim_)) return;
    const double best = scan_delays(
        delays_[sender], (last_ - first_) / (problem_.evidence == Evidence::innovation ? 1 : 2), misfit_at);
    if (misfit_at(best) < at_start / 4) point[*unknown] += best - delays_[sender];
  }

 private:
  /// Each is followed by one that is half of its object's sightings later.
  [[nodiscard]] std::vector<Index> pairs_among(std::vector<Index> rows) const {
    const auto object_of = [&](Index row) { return all_.object[row]; };
    std::ranges::stable_sort(rows, {}, object_of);
    std::vector<Index> pairs;
    for (std::size_t at = 0; at < rows.size(); at += 2 * rows.size() / kScannedRows + 1) {
      const auto own = std::ranges::equal_range(rows, object_of(rows[at]), {}, object_of);
      const auto place = static_cast<std::size_t>(&rows[at] - own.data());
      if (own.size() > 1)
        pairs.insert(pairs.end(), {rows[at], own.data()[(place + own.size() / 2) % own.size()]});
    }
    return pairs;
  }

  void follow_the_leader(const Point& point) {
    const std::vector<Index>& rows = rows_[leader_];
    Likelihood own(problem_, everything_.unknowns(), all_.subset(rows, counting(rows.size())));
    const Results common = own.convert(own.inputs_at(point).arrays);
    std::vector<Index> objects;
    std::vector<double> times;
    std::vector<double> means;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (common.get<Status>("status")[i] != Status::ok) continue;
      objects.push_back(all_.object[rows[i]]);
      times.push_back(all_.time[rows[i]] - delays_[leader_]);
      std::ranges::copy(row_of(common.get<double>("new_mean"), i, dim_), std::back_inserter(means));
      for (std::size_t axis = 0; axis < dim_; ++axis)
        is_known_[axis] =
            is_known_[axis] && std::isfinite(common.get<double>("new_cov")[(i * dim_ + axis) * dim_ + axis]);
    }
    const StateSpace& space = everything_.space();
    table_ = &of_leader_.emplace(StateSpace(space.common(), {.angles = space.angles()}),
                                 static_cast<int>(dim_), objects, times, means);
  }

  /// The median squared distance, in σ. It is infinite unless a third of the rows can be compared.
  [[nodiscard]] double misfit(const Sample& some, const Results& common, double delay) const {
    const std::vector<double>& means = common.get<double>("new_mean");
    std::vector<std::vector<double>> errors(dim_);
    std::vector<std::size_t> compared;
    for (std::size_t i = 0; i < some.size(); ++i) {
      std::span<const double> other = row_of(means, table_ != nullptr ? i : i ^ 1, dim_);
      const auto found = table_ != nullptr ? table_->at(some.object[i], some.time[i] - delay) : std::nullopt;
      if (found) other = found->values;
      if ((table_ != nullptr && !found) || std::isnan(means[i * dim_] + other[0])) continue;
      compared.push_back(i);
      for (std::size_t axis = 0; axis < dim_; ++axis)
        errors[axis].push_back(means[i * dim_ + axis] - other[axis]);
    }
    if (compared.size() < std::max(some.size() / 3, kFewestScanned)) return INFINITY;
    std::vector<double> squares(compared.size());
    for (std::size_t axis = 0; axis < dim_; ++axis) {
      const bool wraps = std::ranges::count(everything_.space().angles(), axis) > 0;
      const double offset = shifts_ && table_ != nullptr && !wraps ? median_of(errors[axis]) : 0;
      for (std::size_t at = 0; is_known_[axis] && at < compared.size(); ++at) {
        const double error =
            wraps ? std::remainder(errors[axis][at], 2 * std::numbers::pi) : errors[axis][at] - offset;
        squares[at] += std::fmax(
            error * error / common.get<double>("new_cov")[(compared[at] * dim_ + axis) * dim_ + axis], 0);
      }
    }
    return median_of(std::move(squares));
  }

  Likelihood& everything_;
  const Problem& problem_;
  const Sample& all_;
  std::vector<double> delays_;
  std::vector<std::vector<Index>> rows_;  // Each sender's
  std::size_t dim_ = everything_.space().common_dim(static_cast<int>(all_.dim()));
  bool shifts_ = everything_.unknowns().learns("bias") || everything_.unknowns().learns("mount");
  std::vector<bool> is_known_ = std::vector<bool>(dim_, true);  // Whether the table has this axis
  double first_ = INFINITY;
  double last_ = -INFINITY;
  Index leader_ = kAllSenders;
  std::optional<PoseTable> of_leader_;
  const PoseTable* table_;  // Null if the objects stand still
};

}  // namespace

std::vector<Index> enough_for_a_scan(const std::vector<Index>& rows) {
  std::vector<Index> some;
  for (std::size_t at = 0; at < rows.size(); at += rows.size() / kScannedRows + 1) some.push_back(rows[at]);
  return some;
}

double scan_delays(double start, double reach, const std::function<double(double)>& misfit) {
  constexpr int kSteps = 150;  // Each way, on each scale
  constexpr int kFinerSteps = 5;
  double best = start;
  double least = misfit(start);
  for (const double share : {0.01, 0.1, 1.0}) {
    double own = start;
    double own_least = INFINITY;
    double step = share * reach / kSteps;
    for (const int steps : {kSteps, kFinerSteps, kFinerSteps, kFinerSteps}) {
      const double centre = own;
      for (int k = -steps; k <= steps && step > 0; ++k) {
        if (const double found = misfit(centre + k * step); found < own_least)
          std::tie(own, own_least) = std::pair(centre + k * step, found);
      }
      step /= kFinerSteps;
    }
    if (own_least < least / 2) std::tie(best, least) = std::tie(own, own_least);
  }
  return best;
}

void find_delays(Likelihood& everything, Point& point) {
  const Problem& problem = everything.problem();
  const bool shows_delays =
      problem.evidence == Evidence::innovation || problem.truth != nullptr || problem.settings.poses;
  if (!everything.unknowns().learns("delay") || !shows_delays || everything.sample().time.empty()) return;
  if (!problem.settings.motion.measure.empty()) return find_measured_delays(everything, point);
  DelayScan scan(everything, point);
  for (Index sender = 0; sender < everything.unknowns().senders(); ++sender) scan.run(sender, point);
}

}  // namespace fusegrad::host
