#include "host/batch/gradient_batches.hpp"

#include <algorithm>
#include <deque>

#include "host/batch/precision.hpp"

namespace fusegrad::host {
namespace {

/// A gate tells a real T from a default, and the costs that an expression names each have their own default.
bool leaves_out_cov(const GradientBatches::Ask& ask) {
  return (ask.sensors.gate > 0 || ask.cost.is_expression()) && !ask.target.has_cov();
}

}  // namespace

GradientBatches::CostColumns& GradientBatches::batch_for(int dim, std::span<const Ask* const> asks) {
  const auto same = [](const Ask* ask, const Setting& setting) {
    return std::tuple<const Cost&, const Sensors&, bool>(ask->cost, ask->sensors, leaves_out_cov(*ask)) ==
           setting;
  };
  if (latest_ == nullptr || latest_->first.first != dim ||
      !std::ranges::equal(asks, latest_->first.second, same)) {
    Key key(dim, {});
    for (const Ask* ask : asks) key.second.emplace_back(ask->cost, ask->sensors, leaves_out_cov(*ask));
    latest_ = &*batches_.try_emplace(std::move(key)).first;
    latest_->second.columns.resize(asks.size());
  }
  return latest_->second;
}

std::size_t GradientBatches::add(EstimateView estimate, std::span<const Ask> asks,
                                 const Circumstances& message) {
  if (steps_ != nullptr && result_rows_.empty()) common_dim_ = steps_->common_dim(asks.front().sensors, 0);
  const std::size_t first = result_rows_.size();
  admitted_.clear();
  for (const Ask& ask : asks) {
    const int dim = common_dim_ > 0 ? common_dim_ : ask.sensors.kept_dim(estimate.dim());
    Status status = admit(estimate, ask.sensors, steps_, message);
    if (status == Status::ok) status = ask.cost.fits(dim) ? ask.target.fit(dim) : Status::dimension_mismatch;
    if (status == Status::ok) admitted_.push_back(&ask);
    result_rows_.push_back({.status = status});
  }
  if (admitted_.empty()) return first;

  CostColumns& batch = batch_for(estimate.dim(), admitted_);
  static const std::vector<int> kEveryAxis;
  batch.messages.append(estimate, steps_ != nullptr ? asks.front().sensors.axes : kEveryAxis, message,
                        steps_ != nullptr);
  for (std::size_t k = 0; k < admitted_.size(); ++k) {
    const Ask& ask = *admitted_[k];
    Column& column = batch.columns[k];
    column.dim = ask.sensors.kept_dim(estimate.dim());
    result_rows_[first + (&ask - asks.data())] = {Status::ok, static_cast<Index>(column.targets.index.size()),
                                                  &column};
    column.targets.append(ask.target.estimate, ask.cost, common_dim_ > 0 ? common_dim_ : column.dim);
  }
  return first;
}

template <class Real>
void GradientBatches::run_batch(const Runtime& runtime, const Key& key, CostColumns& batch) {
  const auto& [dim, settings] = key;
  const EstimateColumns& estimates = batch.messages.estimates();
  const std::size_t rows = batch.messages.size();
  constexpr bool kIsWide = std::is_same_v<Real, double>;
  std::deque<std::vector<float>> narrow_covs;
  std::deque<Gradients<float>> narrow_results;
  std::vector<CostCall<Real>> calls;
  for (std::size_t k = 0; k < settings.size(); ++k) {
    const auto& [cost, sensors, no_target_cov] = settings[k];
    Column& column = batch.columns[k];
    const EstimateColumns& targets = column.targets.rows;
    Gradients<Real>* results = nullptr;
    std::span<const Real> target_cov;
    if constexpr (kIsWide) {
      results = &column.results;
      target_cov = targets.cov;
    } else {
      results = &narrow_results.emplace_back();
      target_cov = narrow_covs.emplace_back(targets.cov.begin(), targets.cov.end());
    }
    results->cost.resize(rows);
    results->grad_mean.resize(rows * column.dim);
    results->grad_cov.resize(rows * column.dim * column.dim);
    results->status.resize(rows);
    calls.push_back(
        {cost,
         {targets.mean, target_cov.first(no_target_cov ? 0 : target_cov.size()), column.targets.index},
         results->spans(),
         sensors});
  }
  runtime.gradients_into<Real>({dim, estimates.mean, as<Real>(estimates.cov)}, calls);
  for (std::size_t k = 0; k < narrow_results.size(); ++k)
    batch.columns[k].results = TimedGradients(widened(std::move(narrow_results[k])));
}

std::size_t GradientBatches::batch_count() const {
  return std::ranges::count_if(batches_, [](const auto& batch) { return batch.second.messages.size() > 0; });
}

void GradientBatches::clear() {
  std::erase_if(batches_, [](const auto& batch) { return batch.second.messages.size() == 0; });
  latest_ = nullptr;
  result_rows_.clear();
  for (auto& [key, batch] : batches_) {
    batch.messages.clear();
    for (Column& column : batch.columns) column.targets.clear();
  }
}

void GradientBatches::run_with_steps(const Runtime& runtime, Precision precision, std::optional<double> at,
                                     const Setting& setting, CostColumns& batch) const {
  const auto& [cost, sensors, no_target_cov] = setting;
  Column& column = batch.columns.front();
  ArrayViews arrays{{"target_mean", column.targets.rows.mean}, {"target_index", column.targets.index}};
  if (at) arrays["at"] = {std::span(&*at, 1), {}};
  RealArrays reals;
  if (!no_target_cov) reals["target_cov"] = &column.targets.rows.cov;
  const auto call = batch.messages.call({.name = "cost", .cost = cost, .sensors = sensors}, steps_, precision,
                                        arrays, reals);
  column.results = TimedGradients(runtime.apply(call.operation, call.arrays, wanted_gradients(steps_)));
}

void GradientBatches::run(const Runtime& runtime, Precision precision, std::optional<double> at) {
  for (auto& [key, batch] : batches_) {
    if (batch.messages.size() == 0) continue;
    if (steps_ != nullptr) {
      run_with_steps(runtime, precision, at, key.second.front(), batch);
      continue;
    }
    precision == Precision::f64 ? run_batch<double>(runtime, key, batch)
                                : run_batch<float>(runtime, key, batch);
  }
}

GradientView GradientBatches::operator[](std::size_t number) const {
  const ResultRow& place = result_rows_[number];
  return place.column != nullptr ? place.column->results.row(place.row, place.column->dim)
                                 : GradientView{place.status};
}

}  // namespace fusegrad::host
