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

/// About how many of an axis's typical σ the middle half of the estimates covers.
double resolution_of(const EstimateColumns& estimates, std::size_t dim, std::size_t axis) {
  std::vector<double> means;
  std::vector<double> variances;
  for (std::size_t at = axis; at < estimates.mean.size(); at += dim) {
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

}  // namespace

class Neighbourhoods::Trees {
 public:
  Trees(std::vector<std::size_t> axes, double limit) : axes_(std::move(axes)), radius_(std::sqrt(limit)) {}

  /// A box is entered a little too large, so that most moves stay within it. An old one stays in its tree.
  void place(Index item, Index scene, EstimateView estimate) {
    constexpr double kSlack = 1.2;
    if (std::cmp_greater_equal(item, boxes_.size())) {
      boxes_.resize(item + 1);
    } else if (geometry::covered_by(box_of(estimate, radius_), boxes_[item])) {
      return;
    }
    boxes_[item] = box_of(estimate, kSlack * radius_);
    scenes_[scene].waiting.emplace_back(boxes_[item], item);
  }

  void find(Index number, EstimateView estimate, std::vector<Index>& items) {
    Scene& scene = scenes_[number];
    if (scene.waiting.size() >
        scene.tree.size()) {  // Packing them all at once is quicker, and makes a better tree.
      scene.waiting.insert(scene.waiting.end(), scene.tree.begin(), scene.tree.end());
      scene.tree = Tree(scene.waiting);
    } else {
      scene.tree.insert(scene.waiting.begin(), scene.waiting.end());
    }
    scene.waiting.clear();
    const auto first = std::ssize(items);
    scene.tree.query(
        geometry::index::intersects(box_of(estimate, radius_)),
        boost::make_function_output_iterator([&](const Entry& entry) { items.push_back(entry.second); }));
    std::sort(items.begin() + first, items.end());
    items.erase(std::unique(items.begin() + first, items.end()), items.end());
  }

 private:
  using Tree = geometry::index::rtree<Entry, geometry::index::quadratic<16>>;

  struct Scene {
    Tree tree;
    std::vector<Entry> waiting;
  };

  [[nodiscard]] Box box_of(EstimateView estimate, double radius) const {
    constexpr double kFarthest = 1e90;  // So that a volume is finite
    std::array<double, 3> low{};
    std::array<double, 3> high{1, 1, 1};
    for (std::size_t k = 0; k < axes_.size(); ++k) {
      const double centre = estimate.mean[axes_[k]];
      const double reach =
          estimate.cov.empty() ? 0 : radius * std::sqrt(estimate.cov[axes_[k] * (estimate.mean.size() + 1)]);
      low[k] = std::clamp(centre - reach, -kFarthest, kFarthest);
      high[k] = std::clamp(centre + reach, -kFarthest, kFarthest);
    }
    return {{low[0], low[1], low[2]}, {high[0], high[1], high[2]}};
  }

  std::vector<std::size_t> axes_;
  double radius_;
  std::vector<Box> boxes_;
  std::unordered_map<Index, Scene> scenes_;
};

Neighbourhoods::Neighbourhoods(const EstimateColumns& estimates, std::size_t dim, std::span<const int> angles,
                               double limit) {
  std::vector<std::size_t> axes;
  std::vector<double> resolutions;
  for (std::size_t axis = 0; axis < dim; ++axis) {
    resolutions.push_back(resolution_of(estimates, dim, axis));
    if (std::ranges::count(angles, static_cast<int>(axis)) == 0) axes.push_back(axis);
  }
  std::ranges::stable_sort(axes, std::greater(), [&](std::size_t axis) { return resolutions[axis]; });
  axes.resize(std::min<std::size_t>(axes.size(), 3));
  trees_ = std::make_unique<Trees>(std::move(axes), limit);
}

Neighbourhoods::~Neighbourhoods() = default;

void Neighbourhoods::place(Index item, Index scene, EstimateView estimate) {
  trees_->place(item, scene, estimate);
}

void Neighbourhoods::find(Index scene, EstimateView estimate, std::vector<Index>& items) const {
  trees_->find(scene, estimate, items);
}

}  // namespace fusegrad::host
