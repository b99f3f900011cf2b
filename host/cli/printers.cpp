#include "host/cli/printers.hpp"

#include <algorithm>
#include <climits>
#include <string>
#include <utility>

#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_pipeline.h>

namespace fusegrad::cli {

Printers::Printers(int threads)
    : arena_(std::min(threads > 0 ? threads : INT_MAX, tbb::info::default_concurrency())) {}

void Printers::print(std::size_t count, std::size_t dim, const Print& print,
                     const std::function<void(std::size_t end, std::string_view text)>& done) {
  struct Printed {
    std::size_t end;
    std::string text{};
  };
  constexpr std::size_t kNumbersInAPiece = 4096;
  const std::size_t piece = kNumbersInAPiece / ((dim + 1) * (dim + 1)) + 1;
  std::size_t next = 0;
  const auto cut = [&](tbb::flow_control& control) {
    if (next >= count) control.stop();
    return std::exchange(next, next + piece);
  };
  const auto fill = [&](std::size_t begin) {
    Printed printed{std::min(begin + piece, count)};
    print(begin, printed.end, [&](std::string_view text) { printed.text += text; });
    return printed;
  };
  const auto hand_over = [&](const Printed& printed) { done(printed.end, printed.text); };
  arena_.execute([&] {
    using enum tbb::filter_mode;
    tbb::parallel_pipeline(2 * arena_.max_concurrency(),
                           tbb::make_filter<void, std::size_t>(serial_in_order, cut) &
                               tbb::make_filter<std::size_t, Printed>(parallel, fill) &
                               tbb::make_filter<Printed, void>(serial_in_order, hand_over));
  });
}

}  // namespace fusegrad::cli
