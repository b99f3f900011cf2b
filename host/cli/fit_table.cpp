#include "host/cli/fit_table.hpp"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "host/arrays/array_rows.hpp"
#include "host/io/input_error.hpp"

namespace fusegrad::cli {
namespace {

constexpr std::size_t kMostShown = 40;

double unless_nan(double value) { return std::isnan(value) ? 0 : value; }

/// An id that would upset the table is quoted and cut short.
std::string printable(std::string_view id) {
  const std::string quoted = host::excerpt(id);
  return quoted == fmt::format("\"{}\"", id) ? std::string(id) : quoted;
}

/// Each test allows for what chance gives with so few messages.
bool is_misfit(const SenderFit& fit) {
  const double chance = 4 / std::sqrt(static_cast<double>(fit.count));
  return fit.nis > 2 * (1 + 2 * chance) || fit.correlation > 0.3 + chance;
}

}  // namespace

void print_fits(std::span<const SenderFit> fits, const Numbering& ids, bool advises) {
  std::vector<Index> shown = host::counting(fits.size());
  std::erase_if(shown, [&](Index sender) { return fits[sender].count == 0; });
  if (shown.empty()) return;
  const std::size_t tested = shown.size();
  if (tested > kMostShown) {
    std::ranges::stable_sort(shown, std::greater(),
                             [&](Index sender) { return unless_nan(fits[sender].nis); });
    shown.resize(kMostShown);
  }
  std::size_t width = std::string_view("sender").size();
  for (const Index sender : shown) width = std::max(width, printable(ids[sender]).size());
  const auto line = [width](std::string_view sender, const auto&... cells) {
    fmt::print(stderr, "{:<{}} {:>8} {:>11} {:>12} {:>9} {:>9}\n", sender, width, cells...);
  };
  const auto cell = [](double value, const char* form) {
    return std::isnan(value) ? "-" : fmt::format(fmt::runtime(form), value);
  };
  line("sender", "tested", "NIS/honest", "correlation", "outliers", "restarts");
  for (const Index sender : shown) {
    const SenderFit& fit = fits[sender];
    line(printable(ids[sender]), fit.count, cell(fit.nis, "{:.3g}"), cell(fit.correlation, "{:.2f}"),
         cell(100 * fit.outliers, "{:.1f}%"), fit.restarts);
  }
  if (tested > shown.size())
    fmt::print(stderr, "... and {} more senders, whose NIS is less\n", tested - shown.size());
  if (advises && std::ranges::any_of(fits, is_misfit)) {
    fmt::print(stderr,
               "An honest sender has a NIS near 1 and a correlation near 0. The command calibrate can learn "
               "the biases, "
               "delays and noise that explain more.\n");
  }
}

}  // namespace fusegrad::cli
