#include "engine/backends/reference/group.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <ranges>
#include <utility>

#include "engine/backends/reference/rows.hpp"

namespace fusegrad::engine::reference {
namespace {

/// log det 2πS over the measured axes.
Number log_volume(const Matrix& cov) {
  const Axes axes = measured_axes(cov);
  return axes.empty() ? 0 : factorise(2 * std::numbers::pi_v<Number> * cov(axes, axes), {}).log_det;
}

}  // namespace

Group::Group(const std::vector<Given>& raw, Fusion fusion, kernels::Screen screen, Limits limits,
             bool partial, bool robust)
    : fusion_(fusion),
      screen_(screen),
      limits_(limits),
      partial_(partial),
      robust_(robust),
      statuses_(raw.size(), Status::ok) {
  using kernels::AngleWeights;
  for (int place = 0; std::cmp_less(place, raw.size()); ++place)
    statuses_[place] = attempt([&] { members_.emplace(place, admit(raw[place])); }, {});
  if (size() == 0) return;
  recentre(AngleWeights::tempered);
  if (robust_) {
    gate_robustly(screen_.gate);
  } else if (screen_.gate > 0) {
    gate(screen_.gate);
  }
  recentre(by_information() ? AngleWeights::information : AngleWeights::equal);
  if (!raw.front().weight) return;
  Number total = 0;
  for (const Member& member : members_ | std::views::values) total += member.weight;
  given_total_ = total;
}

Group::Member Group::admit(const Given& given) const {
  const Gaussian clean = reference::screen(given.estimate, by_information());
  Member member{
      .given_mean = clean.mean, .mean = clean.mean, .cov = clean.cov, .weight = given.weight.value_or(1)};
  if (by_information() || robust_ || screen_.gate > 0) {
    member.information = invert_block(clean.cov, measured_axes(clean.cov), limits_);
    if (member.information.maxCoeff() > limits_.largest) throw Fault{Status::not_finite};
  }
  if (!std::isfinite(member.weight)) throw Fault{Status::not_finite};
  if (member.weight < 0) throw Fault{Status::malformed};
  return member;
}

bool Group::by_information() const {
  return fusion_.rule == Rule::information || fusion_.rule == Rule::robust ||
         fusion_.rule == Rule::intersection;
}

bool Group::is_angle(Eigen::Index axis) const {
  return screen_.is_angle != nullptr && screen_.is_angle[axis] != 0;
}

std::vector<Matrix> Group::informations() const {
  std::vector<Matrix> all;
  for (const Member& member : members_ | std::views::values) all.push_back(member.information);
  return all;
}

/// An angle is centred on the circular mean.
void Group::recentre(kernels::AngleWeights weights) {
  const auto members = members_ | std::views::values;
  centre_.resize(members.front().mean.size());
  for (Eigen::Index i = 0; i < centre_.size(); ++i) {
    if (!is_angle(i)) continue;
    std::complex<Number> direction;
    for (const Member& x : members) {
      const Number own = weights == kernels::AngleWeights::tempered ? 1 : x.weight;
      direction += std::polar(own * angle_weight(weights, static_cast<double>(x.cov(i, i))), x.given_mean[i]);
    }
    centre_[i] = std::arg(direction);
    for (Member& x : members) x.mean[i] = wrap(x.given_mean[i] - centre_[i]);
  }
  recentre_lengths();
}

/// Any other axis is centred on the member with the smallest variance.
void Group::recentre_lengths() {
  const auto members = members_ | std::views::values;
  for (Eigen::Index i = 0; i < centre_.size(); ++i) {
    if (is_angle(i)) continue;
    centre_[i] = (*std::ranges::min_element(members, {}, [i](const Member& x) {
                   return x.cov(i, i) / x.weight;
                 })).given_mean[i];
    for (Member& x : members) x.mean[i] = x.given_mean[i] - centre_[i];
  }
}

Group::Distance Group::distance_from_others(int place, const std::set<int>& outsiders) const {
  const Member& member = members_.at(place);
  Matrix total = Matrix::Zero(centre_.size(), centre_.size());
  Vector information_vector = Vector::Zero(centre_.size());
  for (const auto& [other_place, other] : members_) {
    if (other_place == place || outsiders.contains(other_place)) continue;
    total += other.information;
    information_vector.noalias() += other.information.lazyProduct(other.mean);
  }
  Axes axes;
  for (Eigen::Index i = 0; i < total.rows(); ++i) {
    if (total(i, i) > 0) axes.push_back(i);
  }
  try {
    const Matrix cov = invert_block(total, axes, {});
    std::erase_if(axes, [&](Eigen::Index i) { return std::isinf(member.cov(i, i)); });
    const Vector residual = member.mean - cov * information_vector;
    return {residual.dot(invert_block(member.cov + cov, axes, {}) * residual),
            static_cast<Index>(axes.size())};
  } catch (const Fault&) {
    return {0, 0};
  }
}

void Group::fuse() {
  if (size() < (fusion_.rule == Rule::sample ? 2 : 1)) throw Fault{Status::too_few};
  if (by_information()) fused_ = fuse_information();  // Also finds the groups that can have no weights.
  if (fusion_.rule == Rule::intersection) {
    choose_weights();
    fused_ = fuse_information();
  }
  if (!by_information()) fused_ = fuse_moments();
  if (robust_ && by_information()) widen();
  for (Eigen::Index i = 0; i < centre_.size(); ++i) {
    if (is_angle(i)) centre_[i] = wrap(centre_[i] + fused_.mean[i]) - fused_.mean[i];
  }
}

void Group::choose_weights() {
  const auto members = members_ | std::views::values;
  if (given_total_ || fusion_.weights == Weights::equal) {
    for (Member& member : members) member.weight /= given_total_.value_or(size());
    return;
  }
  const Vector weights = optimal_weights(informations(), fusion_);
  for (Eigen::Index i = 0; Member & member : members) member.weight = weights[i++];
}

Number Group::agreement() const {
  if (!by_information()) return std::numeric_limits<Number>::quiet_NaN();
  Number sum = 0;
  for (const Member& member : members_ | std::views::values) {
    const Vector residual = member.mean - fused_.mean;
    sum += residual.dot(member.information * residual);
  }
  return sum;
}

Gaussian Group::fuse_moments() const {
  const auto n = static_cast<Number>(size());
  Vector mean = Vector::Zero(centre_.size());
  for (const Member& member : members_ | std::views::values) mean += member.mean;
  mean /= n;

  Matrix sum = Matrix::Zero(mean.size(), mean.size());
  for (const Member& member : members_ | std::views::values) {
    const Vector deviation = member.mean - mean;
    if (fusion_.rule != Rule::sample) sum += member.cov;
    if (fusion_.rule != Rule::average) sum += deviation * deviation.transpose();
  }
  return {.mean = mean, .cov = sum / (fusion_.rule == Rule::sample ? n - 1 : n)};
}

Gaussian Group::fuse_information() const {
  Matrix total = Matrix::Zero(centre_.size(), centre_.size());
  Vector information_vector = Vector::Zero(centre_.size());
  for (const Member& member : members_ | std::views::values) {
    total += member.weight * member.information;
    information_vector += member.weight * (member.information * member.mean);
  }
  const Vector unknown = (total.diagonal().array() == 0).cast<Number>();
  if (!partial_ && unknown.sum() > 0) throw Fault{Status::unobserved};
  total.diagonal() += unknown;
  Factors factors = factorise(total, limits_);
  factors.inverse.diagonal() -= unknown;
  return {.mean = factors.inverse_lower.transpose() * (factors.inverse_lower * information_vector),
          .cov = factors.inverse};
}

std::map<int, Evaluation> Group::pull_back_unwidened(const Evaluation& loss) const {
  const Matrix grad_cov = (loss.grad_cov + loss.grad_cov.transpose()) / 2;
  const auto n = static_cast<Number>(size());
  std::map<int, Evaluation> results;
  if (!by_information()) {
    const Number scatter = fusion_.rule == Rule::average ? 0 : 2 / (fusion_.rule == Rule::sample ? n - 1 : n);
    for (const auto& [place, member] : members_) {
      results[place] = {loss.value, loss.grad_mean / n + scatter * (grad_cov * (member.mean - fused_.mean)),
                        (fusion_.rule == Rule::sample ? 0 : 1 / n) * grad_cov};
    }
    return results;
  }

  // By way of each member's gain P Y, since Y (P P̄ P) Y would lose κ² and not κ.
  Vector weights(size());
  Vector grad_weights(size());
  for (Eigen::Index i = 0; const auto& [place, member] : members_) {
    const Matrix gain = fused_.cov * member.information;
    const Vector by_mean = gain.transpose() * loss.grad_mean;
    const Vector residual = member.mean - fused_.mean;
    const Matrix spread = gain.transpose() * grad_cov;
    results[place] = {
        loss.value, member.weight * by_mean,
        member.weight * (spread * gain - by_mean * (member.information * residual).transpose())};
    weights[i] = member.weight;
    grad_weights[i++] = by_mean.dot(residual) - spread.cwiseProduct(fused_.cov).sum();
  }
  if (given_total_) {
    const Number common = weights.dot(grad_weights);
    for (Eigen::Index i = 0; Evaluation & result : results | std::views::values)
      result.grad_weight = (grad_weights[i++] - common) / *given_total_;
  } else if (fusion_.rule == Rule::intersection && fusion_.weights != Weights::equal) {
    const std::vector<Matrix> more = through_weights(informations(), fusion_, weights, grad_weights);
    for (std::size_t i = 0; const auto& [place, member] : members_) {
      results[place].grad_cov -= member.information * more[i++] * member.information;
    }
  }
  return results;
}

std::map<int, Evaluation> Group::disagreement() const {
  std::map<int, Evaluation> results;
  Number twice = -log_volume(fused_.cov);
  Matrix total = Matrix::Zero(centre_.size(), centre_.size());
  for (const Member& member : members_ | std::views::values) total += member.information;
  const Matrix root = factorise(total, limits_).lower;
  for (const auto& [place, member] : members_) {
    const Matrix& y = member.information;
    const Vector residual = member.mean - fused_.mean;
    const Vector weighted_residual = y * residual;
    twice += log_volume(member.cov) + residual.dot(weighted_residual);
    const Matrix half = root.triangularView<Eigen::Lower>().solve(y);  // halfᵀ half = Y P Y
    results[place] = {
        0, weighted_residual,
        (y - times(half.transpose(), half) - weighted_residual * weighted_residual.transpose()) / 2};
  }
  for (Evaluation& result : results | std::views::values) result.value = twice / 2;
  return results;
}

}  // namespace fusegrad::engine::reference
