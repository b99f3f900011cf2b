#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "engine/backends/reference/maths.hpp"
#include "fusegrad/rule.hpp"
#include "kernels/jobs.hpp"
#include "kernels/patterns/fold/angles.hpp"

namespace fusegrad::engine::reference {

/// One group. Members are known by their place among those that it was made from.
class Group {
 public:
  struct Given {
    Gaussian estimate;
    std::optional<Number> weight{};  ///< For all members or none
  };

  /// Screens the members, unwraps their angles and gates them. `partial` and `robust` are as in `FoldJob`.
  Group(const std::vector<Given>& raw, Fusion fusion, kernels::Screen screen, Limits limits, bool partial,
        bool robust);

  [[nodiscard]] Status status(int place) const { return statuses_[place]; }
  [[nodiscard]] int size() const { return static_cast<int>(members_.size()); }

  /// From the `information` fusion of the others, over so many axes that both sides have measured.
  struct Distance {
    Number squared;
    Index dof;
  };

  /// The others are all members but the `outsiders`.
  [[nodiscard]] Distance distance_from_others(int place, const std::set<int>& outsiders = {}) const;

  /// Must succeed before any of the rest.
  void fuse();

  /// The fused mean is their sum.
  [[nodiscard]] const Vector& centre() const { return centre_; }
  [[nodiscard]] const Vector& offset() const { return fused_.mean; }
  [[nodiscard]] Matrix cov() const { return widening_ * fused_.cov; }
  [[nodiscard]] Number weight(int place) const { return members_.at(place).weight; }
  [[nodiscard]] Number agreement() const;

  [[nodiscard]] std::map<int, Evaluation> pull_back(const Evaluation& loss) const;
  [[nodiscard]] std::map<int, Evaluation> disagreement() const;

 private:
  struct Member {
    Vector given_mean;
    Vector mean;  ///< Unwrapped, and less the centre
    Matrix cov;
    Matrix information{};
    Number weight = 1;
  };

  [[nodiscard]] bool by_information() const;
  [[nodiscard]] bool is_angle(Eigen::Index axis) const;
  [[nodiscard]] std::vector<Matrix> informations() const;
  [[nodiscard]] Member admit(const Given& given) const;
  [[nodiscard]] std::map<int, Number> distances(const std::set<int>& outsiders = {}) const;
  void set_aside(int place);
  void gate(Number limit);
  void gate_robustly(Number limit);
  bool gate_by_chance(Number limit);
  [[nodiscard]] Number scale_of_gate() const;
  void widen();
  [[nodiscard]] std::map<int, Evaluation> pull_back_unwidened(const Evaluation& loss) const;
  void recentre(kernels::AngleWeights weights);
  void recentre_lengths();
  void choose_weights();
  [[nodiscard]] Gaussian fuse_moments() const;
  [[nodiscard]] Gaussian fuse_information() const;

  Fusion fusion_;
  kernels::Screen screen_;
  Limits limits_;
  bool partial_;
  bool robust_;
  Number widening_ = 1;
  Number grad_widening_ = 0;           ///< With respect to the agreement
  std::optional<Number> given_total_;  ///< The sum of the weights, if they were given
  std::vector<Status> statuses_;
  std::map<int, Member> members_;
  Vector centre_;
  Gaussian fused_;
};

/// The weights that minimise f − smoothing × Σ log wᵢ, for members with these inverse covariances.
Vector optimal_weights(const std::vector<Matrix>& informations, const Fusion& fusion);

/// Given a loss's gradient with respect to those weights, its gradient with respect to each inverse
/// covariance by way of them.
std::vector<Matrix> through_weights(const std::vector<Matrix>& informations, const Fusion& fusion,
                                    const Vector& weights, const Vector& grad_weights);

}  // namespace fusegrad::engine::reference
