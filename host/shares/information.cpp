#include "host/shares/information.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "host/batch/gradient_batches.hpp"

namespace fusegrad::shares {
namespace {

constexpr double kUnmeasuredVariance = 1e300;

/// Each gains a factor of about u κ, which screening keeps below 0.01.
constexpr int kMostRefinements = 10;

std::size_t packed(std::size_t i, std::size_t j) {
  return std::max(i, j) * (std::max(i, j) + 1) / 2 + std::min(i, j);
}

/// The gradient of log det S is S⁻¹.
std::size_t ask_inverse(host::GradientBatches& batches, const Estimate& estimate, double min_variance = 0) {
  return batches.add(Cost("logdet"), {.min_variance = min_variance}, host::view_of(estimate), {});
}

/// Y m, or nothing if m is out of range.
std::optional<Elements> times(const InformationForm& form, std::span<const double> mean) {
  Elements result(form.dim);
  for (std::size_t j = 0; j < form.dim; ++j) {
    const auto factor = to_ring(mean[j]);
    if (!factor) return std::nullopt;
    for (std::size_t i = 0; i < form.dim; ++i) add(result[i], product(form.values[packed(i, j)], *factor));
  }
  return result;
}

/// The chosen axes of an estimate. An unmeasured one has a harmless stand-in, so that the rest can be
/// inverted.
struct Member {
  Member(host::EstimateView view, const std::vector<int>& axes) {
    host::EstimateColumns chosen;
    chosen.append(view, axes);
    estimate = {std::move(chosen.mean), std::move(chosen.cov)};
    const std::size_t dim = estimate.mean.size();
    for (std::size_t i = 0; i < dim; ++i) {
      unmeasured.push_back(estimate.cov[i * dim + i] >= kUnmeasuredVariance);
      if (!unmeasured[i]) continue;
      estimate.mean[i] = 0;
      for (std::size_t j = 0; j < dim; ++j)
        estimate.cov[i * dim + j] = estimate.cov[j * dim + i] = i == j ? 1 : 0;
    }
  }

  /// Nothing if it is out of range.
  [[nodiscard]] std::optional<InformationForm> form(std::span<const double> inverse) const {
    InformationForm result{.dim = static_cast<std::uint32_t>(estimate.mean.size())};
    for (std::size_t i = 0; i < result.dim; ++i) {
      const auto row = inverse.subspan(i * result.dim, result.dim);
      double bound = 0;  // On yᵢ, which the ring would wrap without a word
      for (std::size_t j = 0; j < result.dim; ++j) bound += std::abs(row[j] * estimate.mean[j]);
      if (bound >= kValueLimit || (!unmeasured[i] && row[i] < kLeastInformation)) return std::nullopt;
      for (const double entry : row.first(i + 1)) {
        const auto element = to_ring(unmeasured[i] ? 0 : entry);
        if (!element) return std::nullopt;
        result.values.push_back(*element);
      }
    }
    const auto weighted = times(result, estimate.mean);
    if (!weighted) return std::nullopt;
    result.values.insert(result.values.end(), weighted->begin(), weighted->end());
    return result;
  }

  Estimate estimate;
  std::vector<bool> unmeasured;
};

/// Y in the place of a covariance, with a mean of 0.
Estimate matrix_of(const InformationForm& form) {
  Estimate matrix{.mean = std::vector<double>(form.dim)};
  for (std::size_t i = 0; i < form.dim; ++i) {
    for (std::size_t j = 0; j < form.dim; ++j) matrix.cov.push_back(from_ring(form.values[packed(i, j)]));
  }
  return matrix;
}

bool has_unobserved_axis(const InformationForm& form) {
  for (std::size_t i = 0; i < form.dim; ++i) {
    if (form.values[packed(i, i)] == RingElement{}) return true;
  }
  return false;
}

/// y − Y m, or nothing if m is out of range.
std::vector<double> residual(const InformationForm& form, std::span<const double> mean) {
  const auto reached = times(form, mean);
  if (!reached) return {};
  std::vector<double> result(form.dim);
  for (std::size_t i = 0; i < form.dim; ++i) {
    RingElement rest = form.values[form.values.size() - form.dim + i];
    subtract(rest, (*reached)[i]);
    result[i] = from_ring(rest);
  }
  return result;
}

/// Adds Y⁻¹ (y − Y m), which is the gradient of `quadratic` with T = Y, to the means of these forms. Returns
/// those that moved.
std::vector<std::size_t> refine(const Runtime& runtime, std::span<const InformationForm> forms,
                                std::span<const Estimate> matrices, const std::vector<std::size_t>& moving,
                                std::span<Revealed> results) {
  host::GradientBatches steps;
  for (const std::size_t k : moving) {
    const std::vector<double> rest = residual(forms[k], results[k].estimate.mean);
    steps.add(Cost("quadratic"), {}, {rest, matrices[k].cov}, {.estimate = &matrices[k]});
  }
  steps.run(runtime, Precision::f64);

  std::vector<std::size_t> moved;
  for (std::size_t number = 0; const std::size_t k : moving) {
    const host::GradientView step = steps[number++];
    if (step.status != Status::ok) {
      results[k].status = Status::not_finite;
      continue;
    }
    std::vector<double> mean = results[k].estimate.mean;
    std::ranges::transform(mean, step.grad_mean, mean.begin(), std::plus());
    if (mean != results[k].estimate.mean) moved.push_back(k);
    results[k].estimate.mean = std::move(mean);
  }
  return moved;
}

}  // namespace

std::vector<ScreenedForm> to_information(const Runtime& runtime,
                                         std::span<const host::EstimateView> estimates,
                                         const Sensors& sensors) {
  std::vector<ScreenedForm> results(estimates.size());
  std::vector<std::pair<Member, ScreenedForm*>> members;
  host::GradientBatches inverses;
  for (std::size_t k = 0; k < estimates.size(); ++k) {
    results[k].status = host::admit(estimates[k], sensors);
    if (results[k].status != Status::ok) continue;
    members.emplace_back(Member(estimates[k], sensors.axes), &results[k]);
    ask_inverse(inverses, members.back().first.estimate, sensors.min_variance);
  }
  inverses.run(runtime, Precision::f64);

  for (std::size_t number = 0; const auto& [member, result] : members) {
    const host::GradientView inverse = inverses[number++];
    result->status = inverse.status;
    if (inverse.status != Status::ok) continue;
    auto form = member.form(inverse.grad_cov);
    result->in_range = form.has_value();
    if (form) result->form = std::move(*form);
  }
  return results;
}

std::vector<Revealed> from_information(const Runtime& runtime, std::span<const InformationForm> forms) {
  std::vector<Estimate> matrices;
  host::GradientBatches inverses;
  for (const InformationForm& form : forms) ask_inverse(inverses, matrices.emplace_back(matrix_of(form)));
  inverses.run(runtime, Precision::f64);

  std::vector<Revealed> results(forms.size());
  std::vector<std::size_t> moving;
  for (std::size_t k = 0; k < forms.size(); ++k) {
    const host::GradientView inverse = inverses[k];
    results[k].status = has_unobserved_axis(forms[k]) ? Status::unobserved : inverse.status;
    if (results[k].status != Status::ok) continue;
    results[k].estimate = host::EstimateView{matrices[k].mean, inverse.grad_cov}.copy();
    moving.push_back(k);
  }
  for (int round = 0; round < kMostRefinements && !moving.empty(); ++round)
    moving = refine(runtime, forms, matrices, moving, results);
  return results;
}

}  // namespace fusegrad::shares
