// Expressions: each is refused at a column, or becomes a tape that reads only slots that it has written.
//
// Instrument: engine/compiler/*.cpp
#include <cmath>

#include "fusegrad/runtime.hpp"
#include "fuzz.hpp"

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using fusegrad::fuzz::require;
  static const fusegrad::Runtime kRuntime({.backend = "cpu", .threads = 1});
  try {
    const fusegrad::Cost cost = kRuntime.context().compile(fusegrad::fuzz::as_text(data, size),
                                                           {{{"nu", 2}, {"delta", 1}, {"limit", 3}}});
    if (!cost.fits(2)) return 0;
    const std::vector<double> mean{1, 2};
    const std::vector<double> cov{2, 1, 1, 3};
    const auto run = [&](const fusegrad::Cost& one) {
      return kRuntime.gradients<double>(one, {2, mean, cov}, {.cov = cov});
    };
    const auto first = run(cost);
    require((first.status[0] == fusegrad::Status::ok) == std::isfinite(first.cost[0]),
            "a result is finite or has a reason");
    const auto second = run(cost);
    require(first.status[0] != fusegrad::Status::ok || first.grad_cov == second.grad_cov,
            "nothing unset is read");
  } catch (const fusegrad::CompileError& error) {
    require(error.column() >= 1 && error.column() <= size + 1, "a mistake is inside the source");
  }
  return 0;
}
