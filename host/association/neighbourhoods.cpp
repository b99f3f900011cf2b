#include "host/association/neighbourhoods.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <unordered_map>
#include <utility>

#define BOOST_ALLOW_DEPRECATED_HEADERS  // Boost 1.74 includes some of its own.
#include <boost/geometry/algorithms/covered_by.hpp>
#include <boost/geometry/geometries/box.hpp>
#include <boost/geometry/geometries/point.hpp>
#include <boost/geometry/index/rtree.hpp>
#include <boost/geometry/strategies/strategies.hpp>
#include <boost/iterator/function_output_iterator.hpp>

namespace fusegrad::host {
namespace {

namespace geometry = boost::geometry;
using Corner = geometry::model::point<double, 3, geometry::cs::cartesian>;
using Box = geometry::model::box<Corner>;
using Entry = std::pair<Box, Index>;
using Tree = geometry::index::rtree<Entry, geometry::index::quadratic<8>>;

/// About how many of an axis's typical σ the middle half of the estimates covers.
double resolution_of(const EstimateColumns& estimates, std::size_t dim, std::size_t axis) {
  std::vector<double> means;
  std::vector<double> variances;
  constexpr std::size_t kEnough = 128;
  const std::size_t step = (estimates.mean.size() / dim / kEnough + 1) * dim;
  for (std::size_t at = axis; at < estimates.mean.size(); at += step) {
    if (std::isnan(estimates.mean[at] + estimates.cov[at * dim + axis])) continue;
    means.push_back(estimates.mean[at]);
    variances.push_back(estimates.cov[at * dim + axis]);
  }
  if (means.empty()) return 0;
  const auto quartile = [](std::vector<double>& values, std::ptrdiff_t which) {
    const auto at = values.begin() + std::ssize(values) * which / 4;
    std::ranges::nth_element(values, at);
    return *at;
  };
  const double spread = quartile(means, 3) - quartile(means, 1);
  return spread > 0 ? spread / std::sqrt(quartile(variances, 2)) : 0;
}

Box box_of(EstimateView estimate, std::span<const std::size_t> axes, double radius) {
  constexpr double kFarthest = 1e90;  // So that a volume is finite
  std::array<double, 3> low{};
  std::array<double, 3> high{1, 1, 1};
  for (std::size_t k = 0; k < axes.size(); ++k) {
    const double centre = estimate.mean[axes[k]];
    const double reach = radius * std::sqrt(estimate.cov[axes[k] * (estimate.mean.size() + 1)]);
    low[k] = std::clamp(centre - reach, -kFarthest, kFarthest);
    high[k] = std::clamp(centre + reach, -kFarthest, kFarthest);
  }
  return {{low[0], low[1], low[2]}, {high[0], high[1], high[2]}};
}

}  // namespace

struct Neighbourhoods::Trees {
  struct Scene {
    Tree tree;
    std::vector<Entry> waiting;
  };

  std::vector<Box> boxes;
  std::unordered_map<Index, Scene> scenes;
};

Neighbourhoods::Neighbourhoods(const EstimateColumns& estimates, std::size_t dim, std::span<const int> angles,
                               double limit)
    : radius_(std::sqrt(limit)), trees_(std::make_unique<Trees>()) {
  std::vector<double> resolutions;
  for (std::size_t axis = 0; axis < dim; ++axis) {
    resolutions.push_back(resolution_of(estimates, dim, axis));
    if (std::ranges::count(angles, static_cast<int>(axis)) == 0) axes_.push_back(axis);
  }
  std::ranges::stable_sort(axes_, std::greater(), [&](std::size_t axis) { return resolutions[axis]; });
  axes_.resize(std::min<std::size_t>(axes_.size(), 3));
}

Neighbourhoods::~Neighbourhoods() = default;

/// A box is entered a little too large, so that most moves stay within it. An old one stays in its tree.
void Neighbourhoods::place(Index item, Index scene, EstimateView estimate) {
  constexpr double kSlack = 1.2;
  auto& [boxes, scenes] = *trees_;
  if (std::cmp_greater_equal(item, boxes.size())) {
    boxes.resize(item + 1);
  } else if (geometry::covered_by(box_of(estimate, axes_, radius_), boxes[item])) {
    return;
  }
  boxes[item] = box_of(estimate, axes_, kSlack * radius_);
  scenes[scene].waiting.emplace_back(boxes[item], item);
}

void Neighbourhoods::pack(Index scene) const {
  auto& [tree, waiting] = trees_->scenes[scene];
  if (waiting.size() > tree.size()) {  // Packing them all at once is quicker, and makes a better tree.
    waiting.insert(waiting.end(), tree.begin(), tree.end());
    tree = Tree(waiting);
  } else {
    tree.insert(waiting.begin(), waiting.end());
  }
  waiting.clear();
}

void Neighbourhoods::find(Index scene, EstimateView estimate, std::vector<Index>& items) const {
  const Trees::Scene& own = trees_->scenes[scene];
  if (!own.waiting.empty()) pack(scene);
  const auto first = std::ssize(items);
  own.tree.query(
      geometry::index::intersects(box_of(estimate, axes_, radius_)),
      boost::make_function_output_iterator([&](const Entry& entry) { items.push_back(entry.second); }));
  std::sort(items.begin() + first, items.end());
  items.erase(std::unique(items.begin() + first, items.end()), items.end());
}

void cover_too(EstimateView other, double limit, EstimateColumns& boxes, std::size_t row) {
  const std::size_t dim = other.mean.size();
  for (std::size_t axis = 0; axis < dim; ++axis) {
    double& mean = boxes.mean[row * dim + axis];
    double& variance = boxes.cov[(row * dim + axis) * dim + axis];
    const double half_way = (other.mean[axis] - mean) / 2;
    const double larger = std::sqrt(std::max(variance, other.cov[axis * (dim + 1)]));
    variance = std::pow(larger + std::abs(half_way) / std::sqrt(limit), 2);
    mean += half_way;
  }
}

}  // namespace fusegrad::host
