#include "host/shares/information.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <optional>
#include <utility>

#include "host/arrays/estimate_view.hpp"

namespace fusegrad::shares {
namespace {

constexpr double kUnmeasuredVariance = 1e300;

/// Each gains a factor of about u κ, which screening keeps below 0.01.
constexpr int kMostRefinements = 10;

/// S⁻¹m and S⁻¹ of estimates of any dimensions, by one call to the engine for each dimension.
std::vector<Revealed> inverted(const Runtime& runtime, std::span<const Estimate> estimates,
                               double min_variance = 0) {
  std::map<std::size_t, std::vector<std::size_t>> by_dim;
  for (std::size_t k = 0; k < estimates.size(); ++k) by_dim[estimates[k].mean.size()].push_back(k);
  std::vector<Revealed> results(estimates.size());
  for (const auto& [dim, numbers] : by_dim) {
    host::EstimateColumns columns;
    for (const std::size_t k : numbers) columns.append(host::view_of(estimates[k]));
    const Results all =
        runtime.apply({.name = "invert", .sensors = {.min_variance = min_variance}},
                      {{"mean", {columns.mean, {numbers.size(), dim}}}, {"cov", columns.cov}});
    const std::span means = all.get<double>("new_mean");
    const std::span covs = all.get<double>("new_cov");
    for (std::size_t row = 0; const std::size_t k : numbers) {
      results[k] = {
          all.get<Status>("status")[row],
          host::EstimateView{means.subspan(row * dim, dim), covs.subspan(row * dim * dim, dim * dim)}.copy()};
      ++row;
    }
  }
  return results;
}

/// Y m, or nothing if m is out of range.
std::optional<Elements> times(const InformationForm& form, std::span<const double> mean) {
  Elements result(form.dim);
  for (std::size_t j = 0; j < form.dim; ++j) {
    const auto factor = to_ring(mean[j]);
    if (!factor) return std::nullopt;
    for (std::size_t i = 0; i < form.dim; ++i)
      add(result[i], product(form.values[InformationForm::matrix_at(i, j)], *factor));
  }
  return result;
}

/// The form of a valid estimate, whose inverse covariance is given. Nothing if it is out of range.
std::optional<InformationForm> form_of(const Estimate& estimate, std::span<const double> inverse) {
  InformationForm result{.dim = static_cast<std::uint32_t>(estimate.mean.size())};
  const auto measured = [&](std::size_t i) { return estimate.cov[i * result.dim + i] < kUnmeasuredVariance; };
  std::vector<double> mean(result.dim);
  for (std::size_t i = 0; i < result.dim; ++i) mean[i] = measured(i) ? estimate.mean[i] : 0;
  for (std::size_t i = 0; i < result.dim; ++i) {
    const auto row = inverse.subspan(i * result.dim, result.dim);
    double bound = 0;  // On yᵢ, which the ring would wrap without a word
    for (std::size_t j = 0; j < result.dim; ++j) bound += std::abs(row[j] * mean[j]);
    if (bound >= kValueLimit || (measured(i) && row[i] < kLeastInformation)) return std::nullopt;
    for (const double entry : row.first(i + 1)) {
      const auto element = to_ring(entry);
      if (!element) return std::nullopt;
      result.values.push_back(*element);
    }
  }
  const auto weighted = times(result, mean);
  if (!weighted) return std::nullopt;
  result.values.insert(result.values.end(), weighted->begin(), weighted->end());
  for (std::size_t i = 0; i < result.dim; ++i)
    result.values.push_back(to_ring(measured(i) ? 1 : 0).value_or(RingElement{}));
  return result;
}

/// Y in the place of a covariance, with a mean of 0.
Estimate matrix_of(const InformationForm& form) {
  Estimate matrix{.mean = std::vector<double>(form.dim)};
  for (std::size_t i = 0; i < form.dim; ++i) {
    for (std::size_t j = 0; j < form.dim; ++j)
      matrix.cov.push_back(from_ring(form.values[InformationForm::matrix_at(i, j)]));
  }
  return matrix;
}

bool has_unobserved_axis(const InformationForm& form) {
  for (std::size_t i = 0; i < form.dim; ++i) {
    if (form.values[InformationForm::matrix_at(i, i)] == RingElement{}) return true;
  }
  return false;
}

/// y − Y m, or NaN if m is out of range.
std::vector<double> residual(const InformationForm& form, std::span<const double> mean) {
  const auto reached = times(form, mean);
  std::vector<double> result(form.dim, std::numeric_limits<double>::quiet_NaN());
  for (std::size_t i = 0; reached && i < form.dim; ++i) {
    RingElement rest = form.values[form.vector_at(i)];
    subtract(rest, (*reached)[i]);
    result[i] = from_ring(rest);
  }
  return result;
}

/// Adds Y⁻¹ (y − Y m) to the means of these forms. Returns those that moved.
std::vector<std::size_t> refine(const Runtime& runtime, std::span<const InformationForm> forms,
                                std::span<const Estimate> matrices, const std::vector<std::size_t>& moving,
                                std::span<Revealed> results) {
  std::vector<Estimate> residuals;
  residuals.reserve(moving.size());
  for (const std::size_t k : moving)
    residuals.push_back({residual(forms[k], results[k].estimate.mean), matrices[k].cov});
  const std::vector<Revealed> steps = inverted(runtime, residuals);

  std::vector<std::size_t> moved;
  for (std::size_t number = 0; const std::size_t k : moving) {
    const Revealed& step = steps[number++];
    if (step.status != Status::ok) {
      results[k].status = Status::not_finite;
      continue;
    }
    std::vector<double> mean = results[k].estimate.mean;
    std::ranges::transform(mean, step.estimate.mean, mean.begin(), std::plus());
    if (mean != results[k].estimate.mean) moved.push_back(k);
    results[k].estimate.mean = std::move(mean);
  }
  return moved;
}

/// What is left is the marginal of the other axes.
void withhold_rare_axes(const InformationForm& form, int min_count, Revealed& result) {
  auto& [mean, cov] = result.estimate;
  for (std::size_t i = 0; i < form.dim; ++i) {
    if (from_ring(form.values[form.count_at(i)]) >= min_count) continue;
    result.withheld.push_back(i);
    for (std::size_t j = 0; j < form.dim; ++j) cov[i * form.dim + j] = cov[j * form.dim + i] = 0;
    cov[i * form.dim + i] = INFINITY;
    mean[i] = 0;
  }
  if (result.withheld.size() == form.dim) result.status = Status::too_few;
}

}  // namespace

InformationForm InformationForm::on_axes(std::span<const std::size_t> place, std::size_t wider) const {
  InformationForm result{static_cast<std::uint32_t>(wider), Elements(size_for(wider))};
  for (std::size_t i = 0; i < dim; ++i) {
    for (std::size_t j = 0; j <= i; ++j)
      result.values[matrix_at(place[i], place[j])] = values[matrix_at(i, j)];
    result.values[result.vector_at(place[i])] = values[vector_at(i)];
    result.values[result.count_at(place[i])] = values[count_at(i)];
  }
  return result;
}

std::vector<ScreenedForm> to_information(const Runtime& runtime,
                                         std::span<const host::EstimateView> estimates,
                                         const Sensors& sensors) {
  std::vector<ScreenedForm> results(estimates.size());
  std::vector<Estimate> admitted;
  for (std::size_t k = 0; k < estimates.size(); ++k) {
    results[k].status = estimates[k].fit(sensors);
    if (results[k].status != Status::ok) continue;
    host::EstimateColumns chosen;
    chosen.append(estimates[k], sensors.axes);
    admitted.push_back({std::move(chosen.mean), std::move(chosen.cov)});
  }
  const std::vector<Revealed> inverses = inverted(runtime, admitted, sensors.min_variance);

  for (std::size_t next = 0; ScreenedForm & result : results) {
    if (result.status != Status::ok) continue;
    const std::size_t number = next++;
    result.status = inverses[number].status;
    if (result.status != Status::ok) continue;
    auto form = form_of(admitted[number], inverses[number].estimate.cov);
    result.in_range = form.has_value();
    if (form) result.form = std::move(*form);
  }
  return results;
}

std::vector<Revealed> from_information(const Runtime& runtime, std::span<const InformationForm> forms,
                                       int min_count) {
  std::vector<Estimate> matrices(forms.size());
  std::ranges::transform(forms, matrices.begin(), matrix_of);
  std::vector<Revealed> results = inverted(runtime, matrices);
  std::vector<std::size_t> moving;
  for (std::size_t k = 0; k < forms.size(); ++k) {
    if (has_unobserved_axis(forms[k])) results[k].status = Status::unobserved;
    if (results[k].status == Status::ok) moving.push_back(k);
  }
  for (int round = 0; round < kMostRefinements && !moving.empty(); ++round)
    moving = refine(runtime, forms, matrices, moving, results);
  for (std::size_t k = 0; k < forms.size(); ++k) {
    if (results[k].status == Status::ok) withhold_rare_axes(forms[k], min_count, results[k]);
  }
  return results;
}

}  // namespace fusegrad::shares
