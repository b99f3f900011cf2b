#pragma once

#include <cstddef>
#include <limits>
#include <string>
#include <vector>

namespace fusegrad::emulator {

/// What a test can see and set, while no call is running.
struct Controls {
  std::size_t allocations = 0;  ///< The count of allocations of device and pinned memory
  std::size_t bytes_in_use = 0;
  std::size_t bytes_uploaded = 0;
  std::size_t bytes_downloaded = 0;
  std::size_t synchronisations = 0;
  std::size_t launches = 0;           ///< Thrust's algorithms count as one each time that they are used.
  std::size_t library_calls = 0;      ///< To cuBLAS
  std::size_t most_busy_streams = 0;  ///< The most streams that had work waiting at one time
  std::vector<std::string> asked_to_compile{};  ///< The functions for expressions

  std::size_t capacity = std::numeric_limits<std::size_t>::max();  ///< The bytes of device memory
  bool compiles = false;               ///< Whether it does so, with g++, which takes seconds
  bool capturing = false;              ///< Whether every stream is being captured into a graph
  std::size_t failing_allocation = 0;  ///< The one that brings `allocations` to this number fails.
};

}  // namespace fusegrad::emulator

extern "C" fusegrad::emulator::Controls* fusegrad_emulator_controls();
