/// Runs the calls that cannot go to a back end as they are: those over pairs, and those with a gradient that
/// is a sum, because several items share its input.
///
/// Such a call is cut into blocks. A block's items each get a row of their own for every gradient, and those
/// rows are summed where the caller's arrays are. So memory stays bounded, and since a block's size follows
/// from the arrays' shapes alone, neither threads nor chunks change a bit of the sums.
#include <algorithm>

#include "engine/execute/executor.hpp"

namespace fusegrad::engine {
namespace {

using kernels::Pattern;
using kernels::Per;

/// About so many bytes of gradients are in memory at once.
constexpr std::size_t kBlockBytes = std::size_t{16} << 20;

/// A rectangle of pairs. Without a second set, it has one column.
struct Block {
  Part rows;
  Part columns;

  [[nodiscard]] Index size() const { return rows.count * columns.count; }
};

bool is_summed(const Call& call, std::size_t port) {
  const Argument& gradient = call.gradients[port];
  return call.wants(port) && (call.declaration->pattern == Pattern::pairs || gradient.index != nullptr ||
                              (gradient.shared && call.rows_per(call.ports()[port].rows) != 1));
}

template <class Real>
class BlockRun {
 public:
  BlockRun(Router& router, const std::optional<Stream>& stream, const Call& call)
      : router_(router),
        stream_(stream),
        call_(call),
        pairs_(call.declaration->pattern == Pattern::pairs),
        folds_(call.declaration->on_groups()),
        home_(router.home(stream)),
        whole_(home_.workspace(scope_)) {}

  void run() {
    const Index rows = folds_ ? call_.grouping.count : call_.count;
    const Index columns = pairs_ ? call_.others : 1;
    const Index most = folds_ ? std::max(rows, 1) : most_items();
    const Index width = std::clamp(columns, 1, most);
    const Index height = std::clamp(rows, 1, most / width);
    for (std::size_t port = 0; port < call_.ports().size(); ++port) {
      const Argument& gradient = call_.gradients[port];
      if (!is_summed(call_, port)) continue;
      const std::size_t any = rows > 0 && columns > 0 ? gradient.row_size : 0;
      const std::size_t summands =
          folds_ ? call_.rows_per(call_.ports()[port].rows) : std::size_t{1} * height * width;
      sums_.push_back(
          {port, whole_.scratch<Real>(any * summands), whole_.scratch<double>(any * gradient.rows)});
    }

    for (std::int64_t top = 0; top < rows; top += height) {
      for (std::int64_t left = 0; left < columns; left += width) {
        run_block({{static_cast<Index>(top), std::min(height, static_cast<Index>(rows - top))},
                   {static_cast<Index>(left), std::min(width, static_cast<Index>(columns - left))}});
      }
    }

    for (const Sum& sum : sums_) {
      const Argument& gradient = call_.gradients[sum.port];
      Launcher{home_.backend, whole_}.run<Real>(
          kernels::RoundSums<Real>{sum.totals, gradient.row_size, reinterpret_cast<Real*>(gradient.data),
                                   sum.totals != nullptr ? 1 : 0},
          {static_cast<Index>(gradient.rows)}, gradient.row_size);
    }
  }

 private:
  struct Sum {
    std::size_t port;
    Real* summands;  ///< A row for each item of a block
    double* totals;  ///< Null if there are no items
  };

  /// Returns the most items in a block, whichever gradients are wanted. A block adds to every row of a table
  /// that an index picks from, so it has at least as many items.
  [[nodiscard]] Index most_items() const {
    std::size_t bytes_each = 0;
    std::size_t least = 1;
    for (std::size_t port = 0; port < call_.ports().size(); ++port) {
      const Argument& value = call_.values[port];
      if (call_.is_input(port)) bytes_each += value.row_bytes;
      if (value.index != nullptr) least = std::max(least, value.rows);
    }
    return static_cast<Index>(std::max(kBlockBytes / bytes_each, least));
  }

  static Index* numbering(const Launcher& launcher, Index count, Index repeats, Index period) {
    auto* numbers = launcher.workspace.scratch<Index>(count);
    launcher.run<Real>(kernels::Enumerate{repeats, period, numbers}, {count}, 1);
    return numbers;
  }

  /// The part of an array that a block uses, as if its pairs were plain items.
  [[nodiscard]] Argument sliced(Argument array, Per per, const Block& block, const Index* row_of,
                                const Index* column_of) const {
    if (!array.given || array.shared) return array;
    if (array.index != nullptr) {
      array.index += block.rows.first;
    } else if (per == Per::pair) {
      array.data +=
          (static_cast<std::size_t>(block.rows.first) * call_.others + block.columns.first) * array.row_bytes;
    } else {
      const Part& part = per == Per::other ? block.columns : block.rows;
      array.data += part.first * array.step_bytes();
      array.rows = part.count;
      array.index = per == Per::other ? column_of : row_of;
    }
    return array;
  }

  void run_block(const Block& block) {
    const Arena::Scope scope;
    Workspace workspace = home_.workspace(scope);
    const Launcher launcher{home_.backend, workspace};
    const Index* row_of =
        pairs_ ? numbering(launcher, block.size(), block.columns.count, block.rows.count) : nullptr;
    const Index* column_of = pairs_ ? numbering(launcher, block.size(), 1, block.columns.count) : nullptr;

    Call part = call_;
    if (pairs_) part.declaration = &declaration_of(kernels::Evaluate<>::kInfo.name);
    if (!folds_) part.count = block.size();
    for (std::size_t port = 0; !folds_ && port < call_.ports().size(); ++port) {
      const Per per = call_.ports()[port].rows;
      part.values[port] = sliced(call_.values[port], per, block, row_of, column_of);
      part.gradients[port] = sliced(call_.gradients[port], per, block, row_of, column_of);
    }
    const auto destinations = part.gradients;
    for (const Sum& sum : sums_) {
      Argument& summands = part.gradients[sum.port];
      summands.data = reinterpret_cast<std::byte*>(sum.summands);
      summands.shared = false;
      summands.index = nullptr;
    }
    execute(router_, stream_, {&part, 1});
    for (const Sum& sum : sums_) add_summands(launcher, sum, destinations[sum.port], block);
  }

  /// `to` is the block's part of the gradient.
  void add_summands(const Launcher& launcher, const Sum& sum, const Argument& to, const Block& block) const {
    const Per per = call_.ports()[sum.port].rows;
    const bool by_rows = pairs_ && !to.shared && per == Per::item;
    const bool by_columns = pairs_ && !to.shared && per == Per::other;
    const bool adds = (!by_rows && block.rows.first > 0) || (!by_columns && block.columns.first > 0);
    const auto summands = folds_ ? static_cast<Index>(call_.rows_per(per)) : block.size();
    const Index* index = to.shared ? numbering(launcher, summands, 1, 1) : to.index;
    const Groups groups = home_.backend.group(
        {{index, static_cast<std::size_t>(summands)}, static_cast<Index>(to.rows), to.shared || by_rows},
        launcher.workspace);
    const std::size_t first_row = (to.data - call_.gradients[sum.port].data) / to.row_bytes;
    launcher.sum(groups, sum.summands, to.row_size, sum.totals + first_row * to.row_size, adds);
  }

  Router& router_;
  const std::optional<Stream>& stream_;
  const Call& call_;
  bool pairs_;
  bool folds_;  // Then the one block is the whole call.
  Destination home_;
  Arena::Scope scope_;
  Workspace whole_;
  ScratchVector<Sum> sums_;
};

}  // namespace

bool needs_blocks(const Call& call) {
  return call.declaration->pattern == Pattern::pairs ||
         std::ranges::any_of(call.used_ports, [&](std::size_t port) {
           const Argument& gradient = call.gradients[port];
           return (gradient.shared || gradient.index != nullptr) && is_summed(call, port);
         });
}

void run_in_blocks(Router& router, const std::optional<Stream>& stream, const Call& call) {
  kernels::in_precision(call.precision,
                        [&]<class Real>(Real) { BlockRun<Real>(router, stream, call).run(); });
}

}  // namespace fusegrad::engine
