#include "engine/router.hpp"

#include <stdexcept>

#include "engine/backends/cpu/backend.hpp"
#include "engine/backends/cuda/loader.hpp"
#include "engine/backends/reference/backend.hpp"

namespace fusegrad::engine {
namespace {

std::unique_ptr<Backend> make_backend(const RuntimeOptions& options) {
  if (options.threads < 0) throw std::invalid_argument("threads must be 0 (every core) or more");
  if (options.backend == "auto" || options.backend == "cpu") {
    return make_cpu_backend(options.instruction_set, options.threads);
  }
  if (options.backend == "cuda") return load_cuda_backend();
  if (options.backend == "reference") return make_reference_backend();
  throw std::invalid_argument("there is no back end named '" + options.backend +
                              "'; choose from auto, cpu, cuda, reference");
}

}  // namespace

Router::Router(const RuntimeOptions& options)
    : usual_(make_backend(options)), automatic_(options.backend == "auto") {
  // One thread, since the caller's is the one that has chosen a GPU.
  if (const Dense* dense = usual_->dense()) large_ = make_cpu_backend({}, 1, *dense);
}

const Backend& Router::for_batch(int dim, std::size_t count) {
  if (large_ && dim > kernels::kMaxLaneDim) return *large_;
  if (!automatic_ || !repays_the_trip(dim, count)) return *usual_;
  std::call_once(gpu_tried_, [this] {
    try {
      gpu_ = load_cuda_backend();
    } catch (const std::runtime_error&) {
      gpu_ = nullptr;  // `auto` asks for a GPU only if there is one. Runtime::backends() says why not.
    }
  });
  return gpu_ ? *gpu_ : *usual_;
}

}  // namespace fusegrad::engine
