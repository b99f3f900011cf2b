#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "host/arrays/estimate_view.hpp"

namespace fusegrad::host {

/// Finds the items that an estimate may be near, without trying them all.
///
/// If eᵀ(S + T)⁻¹e is at most the gate's limit, then on each axis |eᵢ| is at most √limit (σᵢ + τᵢ). So the
/// boxes of that many σ about the two overlap. Each scene keeps its items' boxes in an R-tree, on up to three
/// axes.
class Neighbourhoods {
 public:
  /// Picks the axes along which these estimates are best told apart. Angles wrap, so they are not used.
  Neighbourhoods(const EstimateColumns& estimates, std::size_t dim, std::span<const int> angles,
                 double limit);
  ~Neighbourhoods();

  /// Adds an item, or moves it. Items are numbered from 0, and stay in their scenes.
  void place(Index item, Index scene, EstimateView estimate);

  /// Puts the items that were placed into the tree, which the next `find` does otherwise.
  void pack(Index scene) const;

  /// Appends them in ascending order.
  void find(Index scene, EstimateView estimate, std::vector<Index>& items) const;

 private:
  struct Trees;

  std::vector<std::size_t> axes_;
  double radius_;
  std::unique_ptr<Trees> trees_;
};

/// Moves and widens a row of `boxes` on each axis, so that its box at this limit covers the other's too.
void cover_too(EstimateView other, double limit, EstimateColumns& boxes, std::size_t row);

}  // namespace fusegrad::host
