#include "host/cli/reject_log.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "host/arrays/array_rows.hpp"
#include "host/arrays/chi_squared.hpp"
#include "host/io/csv_writer.hpp"

namespace fusegrad::cli {
namespace {

constexpr std::size_t kRejectsShown = 5;
constexpr double kConfidence = 0.999;  // The confidence level of the test of agreement
constexpr double kAlarm = 1e-4;        // The chance below which a run's failures are taken to mean something

/// Returns the chance of at least so many events, where `expected` are due. It is Poisson's, by way of χ².
double chance_of(std::size_t events, double expected) {
  return events == 0 ? 1 : host::chi_squared_probability(2 * expected, 2 * static_cast<double>(events));
}

}  // namespace

RejectLog::RejectLog(const BatchOptions& options) : options_(options) {
  if (options.rejects.empty()) return;
  host::CsvWriter table(file_.emplace(options.rejects).sink());
  table.texts({"file", "line", "sender", "object", "counter", "reason"});
  table.end_row();
}

void RejectLog::record(const std::vector<host::Reject>& rejects) {
  for (const host::Reject& reject : rejects) {
    ++counts_[reject.reason];
    std::vector<host::Reject>& shown = reject.reason == Status::gated ? first_gated_ : first_;
    if (shown.size() < kRejectsShown && reject.reason != Status::unconfirmed) shown.push_back(reject);
  }
  if (!file_) return;
  host::CsvWriter table(file_->sink());
  for (const host::Reject& reject : rejects) {
    table.text(options_.files[reject.file]);
    table.integer(reject.line);
    table.texts({reject.sender, reject.object, reject.counter, to_string(reject.reason)});
    table.end_row();
  }
}

std::vector<int> RejectLog::axes_in_use(int dim) const {
  return job_.sensors.axes.empty() ? host::counting(dim) : job_.sensors.axes;
}

void RejectLog::note_variances(host::EstimateView estimate) {
  if (job_.sensors.min_variance > 0 || !job_.sensors.fits(estimate.dim())) return;
  std::vector<int> zeros = axes_in_use(estimate.dim());
  const bool has_others =
      std::erase_if(zeros, [&](int axis) { return estimate.cov[axis * estimate.dim() + axis] != 0; }) > 0;
  if (!has_others) {
    all_zero_ = true;
  } else if (!zeros.empty()) {
    zero_axes_.insert(zeros.begin(), zeros.end());
    zero_axes_dim_ = std::min(zero_axes_dim_, estimate.dim());
  }
}

void RejectLog::advise_on_variances(const std::vector<std::string>& names) const {
  const auto listed = [&](const auto& axes) {
    std::string text;
    for (const int axis : axes)
      text.append(text.empty() ? "" : ",").append(names.empty() ? std::to_string(axis) : names[axis]);
    return text;
  };
  std::vector<int> others = axes_in_use(zero_axes_dim_);
  std::erase_if(others, [&](int axis) { return zero_axes_.contains(axis); });
  if (!zero_axes_.empty() && !others.empty()) {
    fmt::print(stderr,
               "Rows were set aside with a variance of 0 on {} {}. Add --axes {} to use the others, or "
               "--zero-is-unmeasured if 0 means that an axis was not measured.\n",
               zero_axes_.size() == 1 ? "axis" : "axes", listed(zero_axes_), listed(others));
  } else if (!zero_axes_.empty() || all_zero_) {
    fmt::print(stderr, "Rows were set aside with variances of 0. Add --min-variance V to raise them to V.\n");
  }
}

void RejectLog::note_agreements(std::span<const host::Agreement> groups) {
  for (const auto [statistic, degrees] : groups) {
    if (degrees == 0) continue;
    const auto [entry, is_new] = quantiles_.try_emplace(degrees);
    if (is_new) entry->second = host::chi_squared_quantile(kConfidence, degrees);
    ++tested_;
    if (!(statistic > entry->second)) continue;
    ++failed_;
    least_chance_ = std::min(
        least_chance_, std::isinf(statistic) ? 0 : 1 - host::chi_squared_probability(statistic, degrees));
  }
}

/// Lists the likely causes that the options leave open, unless chance explains the failures.
void RejectLog::advise_on_disagreement() const {
  const auto tested = static_cast<double>(tested_);
  if (chance_of(failed_, (1 - kConfidence) * tested) > kAlarm &&
      least_chance_ * std::max(tested, 1.0) > kAlarm)
    return;
  fmt::print(stderr,
             "{} of {} {} failed the agreement test at {}: the members are further apart than their "
             "covariances allow.\n"
             "{} Likely causes:\n",
             failed_, tested_, tested_ == 1 ? "group" : "groups", kConfidence,
             job_.is_robust()
                 ? "The fused covariance has been widened to admit that."
                 : "Such an estimate is not to be believed; the rule robust would widen its covariance.");
  const bool keeps_all = job_.keep == Keep::all && !job_.is_robust();
  const auto suggest = [](bool is_open, std::string_view cause, std::string_view remedy) {
    if (is_open) fmt::print(stderr, "  {:<45} {}\n", cause, remedy);
  };
  suggest(job_.sensors.gate == 0 && !job_.is_robust(), "outliers, or one name for two objects",
          "--gate 0.99");
  suggest(keeps_all && !job_.within, "repeated sightings with the same error", "--within intersection");
  const bool moves = job_.has_motion();
  suggest(!moves, "objects that moved between messages", "--motion M, or the command track");
  suggest(moves, "objects that move more than the motion says", "a larger --process-noise, or --max-age S");
  suggest(job_.sensors.angles.empty(), "angles that wrap", "--angles AXES");
  suggest(true, "covariances that are too small", "--min-variance V, or the command calibrate");
  suggest(true, "senders in different frames or units", "--poses FILE, --senders FILE");
}

/// Leaves out clutter, and the rows that a gate took if there are no more of them than chance gives.
void RejectLog::list_first(std::size_t rows, std::size_t set_aside) const {
  std::vector<host::Reject> shown = first_;
  set_aside -= counts_.contains(Status::unconfirmed) ? counts_.at(Status::unconfirmed) : 0;
  const std::size_t gated = counts_.contains(Status::gated) ? counts_.at(Status::gated) : 0;
  const double share = 1 - (job_.sensors.gate > 0 ? job_.sensors.gate : kConfidence);
  const double expected = share * static_cast<double>(rows);
  if (expected >= 0.1 && chance_of(gated, expected) > kAlarm) {
    set_aside -= gated;
  } else {
    shown.insert(shown.end(), first_gated_.begin(), first_gated_.end());
    std::ranges::stable_sort(shown, {},
                             [](const host::Reject& reject) { return std::pair(reject.file, reject.line); });
    shown.resize(std::min(shown.size(), kRejectsShown));
  }
  for (const host::Reject& reject : shown) {
    fmt::print(stderr, "{}:{}: {}{}{}\n", options_.files[reject.file], reject.line, to_string(reject.reason),
               reject.cause.empty() ? "" : ": ", reject.cause);
  }
  if (set_aside > shown.size()) fmt::print(stderr, "... and {} more\n", set_aside - shown.size());
}

void RejectLog::commit() {
  if (file_) file_->commit();
}

ExitCode RejectLog::summarise(const host::MessageTable& messages, std::string_view outcome) const {
  std::size_t set_aside = 0;
  std::vector<std::string> reasons;
  for (const auto& [reason, count] : counts_) {
    set_aside += count;
    reasons.push_back(fmt::format("{} {}", count, to_string(reason)));
  }
  list_first(messages.rows_read, set_aside);
  fmt::print(stderr, "{} rows read: {} {}, {} superseded, {}{} set aside{}\n", messages.rows_read,
             messages.rows_read - messages.superseded - messages.too_late - set_aside, outcome,
             messages.superseded,
             messages.too_late > 0 ? fmt::format("{} later than --at, ", messages.too_late) : "", set_aside,
             reasons.empty() ? "" : fmt::format(" ({})", fmt::join(reasons, ", ")));
  const auto by_position = [](const auto& row) { return row.order == host::MessageTable::Order::position; };
  if (messages.superseded > 0 && std::ranges::any_of(messages.origins(), by_position))
    fmt::print(stderr,
               "With no counter or time, the last row of a sender and object counts as the newest.\n");
  if (messages.superseded > 0 && messages.lacked_a_sender())
    fmt::print(stderr, "With no sender, all the rows of a file count as one sender's.\n");
  if (messages.rows_read > 1 && messages.lacked_an_object()) {
    fmt::print(stderr,
               "With no column object, all the rows of a file are about one, {}. If a column tells objects "
               "apart, add --rename COLUMN=object.\n",
               host::kOnlyObject);
  }
  advise_on_variances(messages.has_named_columns() ? messages.names() : std::vector<std::string>());
  advise_on_disagreement();

  const bool filtered_as_asked =
      counts_.size() == counts_.count(Status::gated) + counts_.count(Status::expired) +
                            counts_.count(Status::unconfirmed) + counts_.count(Status::unknown_sender);
  if (file_ || filtered_as_asked) return kDone;
  fmt::print(stderr, "Add --rejects FILE to get the list of rows set aside, and exit code 0.\n");
  return kRowsSetAside;
}

}  // namespace fusegrad::cli
