#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>

#include "host/pipeline/results.hpp"

namespace fusegrad::cli {

/// Counts the groups whose members are further apart than their covariances allow.
class Disagreement {
 public:
  void test(std::span<const host::Agreement> groups);

  /// Lines for the summary, with the likely causes that the options leave open. Empty if no group failed.
  [[nodiscard]] std::string warning(const host::Job& job) const;

 private:
  std::size_t tested_ = 0;
  std::size_t failed_ = 0;
  std::map<Index, double> quantiles_;  ///< By degrees of freedom
};

}  // namespace fusegrad::cli
