#pragma once

#include <cstddef>
#include <memory>
#include <mutex>

#include "engine/backend.hpp"
#include "fusegrad/runtime.hpp"
#include "kernels/linalg/lane.hpp"

namespace fusegrad::engine {

/// Whether matrix work on host arrays is worth sending to a GPU. Its work per byte grows with d, and
/// below about 12 the CPU is done before PCIe has carried the data. The batch must also be large enough
/// to pay for starting CUDA. Both bounds are estimates from the link's rate. A large d stays on the CPU,
/// since its matrices would cross the link for every operation.
constexpr bool repays_the_trip(int dim, std::size_t count) {
  constexpr int kSmallestDim = 12;
  constexpr std::size_t kFewestEntries = std::size_t{1} << 26;
  return dim >= kSmallestDim && dim <= kernels::kMaxLaneDim && count * dim * dim >= kFewestEntries;
}

/// Owns a runtime's back ends, and picks one for each batch.
class Router {
 public:
  explicit Router(const RuntimeOptions& options);

  /// For work on keys alone.
  [[nodiscard]] const Backend& usual() const { return *usual_; }

  [[nodiscard]] const Backend& for_batch(int dim, std::size_t count);

 private:
  std::unique_ptr<Backend> usual_;
  std::unique_ptr<Backend> large_;  // Null if the usual one takes any d.
  bool automatic_;
  std::once_flag gpu_tried_;
  std::unique_ptr<Backend> gpu_;
};

}  // namespace fusegrad::engine
