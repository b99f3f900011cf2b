#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "fusegrad/runtime.hpp"
#include "host/batch/estimate_view.hpp"

namespace fusegrad::host {

struct FusedView {
  Index count = 0;  ///< The members used: 0 if the group was set aside, and then there is no estimate.
  EstimateView estimate{};
};

/// Collects the members of groups of any dimension, and fuses them in one batch for each d.
class FusionBatches {
 public:
  /// Members are numbered in the order in which they are added. A group has the dimension of its first
  /// well-formed member.
  void add(Index group, EstimateView member);

  void run(const Runtime& runtime, Rule rule, Precision precision);

  [[nodiscard]] FusedView group(Index group) const;
  [[nodiscard]] Status member_status(std::size_t member) const;

 private:
  struct Batch {
    int dim;
    EstimateArrays members{};
    std::vector<Index> group_of{};
    Index group_count = 0;
    Fused<double> results{};
  };

  /// Where a group or a member is. One that never reached a batch has a status instead.
  struct Place {
    Status status = Status::too_few;
    Index row = 0;
    Batch* batch = nullptr;
  };

  Place place_member(Place& group, EstimateView member);

  std::map<int, Batch> batches_;
  std::vector<Place> groups_;
  std::vector<Place> members_;
};

}  // namespace fusegrad::host
