#include <algorithm>
#include <cmath>
#include <cstdint>
#include <unordered_map>

#include "fusegrad/fit.hpp"
#include "host/arrays/array_rows.hpp"
#include "host/arrays/chi_squared.hpp"

namespace fusegrad {
namespace {

class FitSums {
 public:
  FitSums(const ArrayViews& inputs, Results tracked)
      : status_(take<Status>(tracked, "status")),
        segment_(take<Index>(tracked, "segment")),
        doubt_(take<double>(tracked, "doubt")),
        innovation_(take<double>(tracked, "innovation")),
        dim_(innovation_.size() / std::max<std::size_t>(status_.size(), 1)),
        sender_(host::number_for_each(inputs, "sender", status_.size())),
        group_(host::number_for_each(inputs, "group", status_.size())),
        sums_(sender_.empty() ? 0 : std::ranges::max(sender_) + std::size_t{1}) {
    for (std::size_t axes = 0; axes <= dim_; ++axes)
      medians_.push_back(axes > 0 ? host::chi_squared_quantile(0.5, static_cast<double>(axes)) : 1);
    std::vector<std::int64_t> keys(status_.size());
    for (std::size_t row = 0; row < keys.size(); ++row)
      keys[row] = std::int64_t{group_[row]} << 32 | sender_[row];
    pair_of_ = host::ranks_of(keys);
    latest_.assign(keys.size(), kNone);
    for (const Index row : in_order_of_time(inputs)) add(row);
  }

  std::vector<SenderFit> fits() {
    std::vector<SenderFit> all;
    all.reserve(sums_.size());
    for (Sums& own : sums_) {
      SenderFit& fit = all.emplace_back(own.nis.size() + own.gated);
      fit.restarts = own.restarts;
      if (fit.count > 0)
        fit.outliers = static_cast<double>(own.softened + own.gated) / static_cast<double>(fit.count);
      if (own.pairs > 1) fit.correlation = own.products / std::sqrt(own.earlier_squares * own.later_squares);
      if (own.nis.empty()) continue;
      const auto middle = own.nis.begin() + std::ssize(own.nis) / 2;
      std::ranges::nth_element(own.nis, middle);
      fit.nis = *middle;
    }
    return all;
  }

 private:
  static constexpr Index kNone = -1;

  struct Sums {
    std::vector<double> nis;  ///< Each over its honest median
    std::size_t softened = 0;
    std::size_t gated = 0;
    std::size_t restarts = 0;
    std::size_t pairs = 0;
    double products = 0;
    double earlier_squares = 0;
    double later_squares = 0;
  };

  [[nodiscard]] std::vector<Index> in_order_of_time(const ArrayViews& inputs) const {
    std::vector<Index> rows = host::counting(status_.size());
    std::erase_if(rows,
                  [&](Index row) { return status_[row] != Status::ok && status_[row] != Status::gated; });
    std::vector<double> time = host::row_for_each(inputs, "time", status_.size(), 1);
    const auto delay = host::values_of<double>(inputs, "delay");
    for (std::size_t row = 0; delay.size() > 1 && row < time.size(); ++row)
      time[row] -= delay[inputs.contains("sender") ? sender_[row] : row];
    const auto time_of = [&](Index row) { return time.empty() || std::isnan(time[row]) ? 0 : time[row]; };
    if (!std::ranges::is_sorted(rows, {}, time_of)) std::ranges::stable_sort(rows, {}, time_of);
    return rows;
  }

  void add(Index row) {
    Sums& own = sums_[sender_[row]];
    if (status_[row] == Status::gated) {
      ++own.gated;
      return;
    }
    if (segment_[row] > 0 && segment_[row] > std::exchange(segments_[group_[row]], segment_[row]))
      ++own.restarts;
    double nis = 0;
    std::size_t axes = 0;
    for (const double whitened : std::span(innovation_).subspan(row * dim_, dim_)) {
      nis += std::isnan(whitened) ? 0 : whitened * whitened;
      axes += std::isnan(whitened) ? 0 : 1;
    }
    if (axes == 0) return;
    own.nis.push_back(nis / medians_[axes]);
    own.softened += doubt_[row] > 1 ? 1 : 0;
    const Index before = std::exchange(latest_[pair_of_[row]], row);
    if (before != kNone && segment_[before] == segment_[row]) correlate(before, row, own);
  }

  /// An outlier counts as it was softened.
  void correlate(Index before, Index row, Sums& own) const {
    for (std::size_t axis = 0; axis < dim_; ++axis) {
      const double earlier = innovation_[before * dim_ + axis] / std::sqrt(doubt_[before]);
      const double later = innovation_[row * dim_ + axis] / std::sqrt(doubt_[row]);
      if (std::isnan(earlier + later)) continue;
      own.products += earlier * later;
      own.earlier_squares += earlier * earlier;
      own.later_squares += later * later;
    }
    ++own.pairs;
  }

  std::vector<Status> status_;
  std::vector<Index> segment_;
  std::vector<double> doubt_;
  std::vector<double> innovation_;
  std::size_t dim_;
  std::vector<Index> sender_;
  std::vector<Index> group_;
  std::vector<Sums> sums_;
  std::vector<double> medians_;
  std::unordered_map<Index, Index> segments_;  // Each group's, so far
  std::vector<Index> pair_of_;                 // Each row's group and sender, as one number
  std::vector<Index> latest_;                  // For each of those, or `kNone`
};

}  // namespace

std::vector<SenderFit> sender_fits(const ArrayViews& inputs, const Results& tracked) {
  Results needed;
  for (const std::string name : {"status", "segment", "doubt", "innovation"}) {
    if (!tracked.by_name.contains(name))
      throw std::invalid_argument("the fit of the senders needs a track's " + name);
    needed.by_name[name] = tracked.by_name.at(name);
  }
  return FitSums(inputs, std::move(needed)).fits();
}

}  // namespace fusegrad
