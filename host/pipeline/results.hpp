#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <ranges>
#include <vector>

#include "fusegrad/fit.hpp"
#include "host/pipeline/groups.hpp"

namespace fusegrad::host {

/// The result of one member or group. Unless the status is ok, only `count` and `time` mean anything.
struct ResultView {
  Status status = Status::ok;
  double cost = 0;
  EstimateView estimate{};  ///< An estimate, or the gradients at the mean and the covariance
  double time = NAN;        ///< The estimate's time, or the gradient at the message's time
  Index count = 0;          ///< How many members a fusion used, or a state's segment in its track
};

/// The arrays from one call to the engine. Those that the call does not give are empty.
struct ResultBlock {
  std::size_t dim = 0;
  std::vector<Status> status{};
  std::vector<double> cost{};
  std::vector<double> mean{};
  std::vector<double> cov{};
  std::vector<double> time{};
  std::vector<Index> count{};
  bool has_gradients = false;  ///< Whether `mean` and `cov` are a cost's gradients
};

/// A χ² statistic of how far apart a group's members are.
struct Agreement {
  double statistic;
  Index degrees_of_freedom;
};

/// What a pipeline made of some messages. Every member has a status. It keeps its memory from run to run.
struct ResultBatch {
  /// Where a result is. A status other than ok stands in for the block's.
  struct Place {
    Index row = 0;
    std::int16_t block = -1;
    Status status = Status::ok;
  };

  [[nodiscard]] ResultView member(std::size_t number) const { return at(of_members[number]); }
  [[nodiscard]] ResultView group(std::size_t number) const {
    ResultView view = at(of_groups[number]);
    if (!groups.times.empty()) view.time = groups.times[number];
    return view;
  }
  [[nodiscard]] Status status(std::size_t member) const {
    const auto [row, block, own] = of_members[member];
    return own != Status::ok || block < 0 ? own : blocks[block].status[row];
  }

  /// Forgets the results, but not the groups.
  void restart() {
    of_members.assign(groups.rows.size(), {});
    of_groups.clear();
    agreements.clear();
    used_blocks_ = 0;
  }

  /// Returns the number of a block that no result of this run is in yet.
  std::int16_t add_block() {
    if (used_blocks_ == blocks.size()) blocks.emplace_back();
    return static_cast<std::int16_t>(used_blocks_++);
  }

  [[nodiscard]] auto used_blocks() { return blocks | std::views::take(used_blocks_); }

  /// The track that association has found for a message.
  struct Track {
    Index id = -1;  ///< The row of its first message
    Index segment = 0;
  };

  GroupBatch groups;
  std::vector<Track> tracks;  ///< By the messages' rows. Empty unless association has found tracks.
  std::vector<Place> of_members;
  std::vector<Place> of_groups;  ///< Fused estimates, or the states of a track under `every`
  std::deque<ResultBlock> blocks;
  std::vector<Agreement> agreements;  ///< In no set order
  std::vector<SenderFit> fits;        ///< After a track, for each sender by `Preprocessor::sender_of`
  Index earlier_groups = 0;           ///< How many groups the earlier parts of the run had

 private:
  [[nodiscard]] ResultView at(Place place) const {
    if (place.status != Status::ok || place.block < 0) return {place.status};
    const auto& [dim, status, cost, mean, cov, time, count, has_gradients] = blocks[place.block];
    const std::size_t row = place.row;
    return {status[row],
            cost.empty() ? 0 : cost[row],
            {row_of(mean, row, dim), row_of(cov, row, dim * dim)},
            time.empty() ? NAN : time[row],
            count.empty() ? 0 : count[row]};
  }

  std::size_t used_blocks_ = 0;
};

}  // namespace fusegrad::host
