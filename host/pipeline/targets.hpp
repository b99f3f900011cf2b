/// What estimates are compared with.
#pragma once

#include <cstddef>
#include <memory_resource>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "fusegrad/target_table.hpp"
#include "host/arrays/estimate_view.hpp"

namespace fusegrad::host {

/// The target of one message or group.
struct Target {
  const Estimate* estimate = nullptr;  ///< Null for t = 0 and no T. It must outlive the run.
  bool missing = false;                ///< There are targets, but none for this one.

  [[nodiscard]] Status fit(int dim) const {
    if (missing) return Status::no_target;
    return estimate == nullptr || std::cmp_equal(estimate->mean.size(), dim) ? Status::ok
                                                                             : Status::dimension_mismatch;
  }
  [[nodiscard]] bool has_cov() const { return estimate != nullptr && !estimate->cov.empty(); }
};

/// Looks up a message's target by its sender and object, or a group's by its object. The table may be null.
template <class... Ids>
Target target_in(const TargetTable* table, const Ids&... ids) {
  const Estimate* found = table != nullptr ? table->find(ids...) : nullptr;
  return {.estimate = found, .missing = table != nullptr && found == nullptr};
}

/// Each distinct target once, and an index into them. Whatever a target leaves out is written in, so that
/// targets of every kind can share a call.
struct TargetColumns {
  /// Takes `target_of(item)` for each item. A target that does not fit `dim` counts as none.
  void assign(std::span<const Index> items, const auto& target_of, double default_variance, int dim) {
    // There may be a target for each message, so the map's nodes come from one arena.
    std::pmr::monotonic_buffer_resource arena;
    std::pmr::unordered_map<const Estimate*, Index> row_of(rows.mean.size() / dim, &arena);
    rows.clear();
    index.clear();
    for (const Index item : items) {
      const Target target = target_of(item);
      const Estimate* estimate = target.fit(dim) == Status::ok ? target.estimate : nullptr;
      const auto [entry, is_new] = row_of.try_emplace(estimate, static_cast<Index>(row_of.size()));
      index.push_back(entry->second);
      if (!is_new) continue;
      if (estimate != nullptr) rows.append(view_of(*estimate));
      rows.mean.resize(row_of.size() * dim);
      const std::size_t start = rows.cov.size();
      rows.cov.resize(rows.mean.size() * dim);
      for (std::size_t at = start; at < rows.cov.size(); at += dim + 1) rows.cov[at] = default_variance;
    }
  }

  EstimateColumns rows;
  std::vector<Index> index;
};

}  // namespace fusegrad::host
