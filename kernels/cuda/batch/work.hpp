/// What a GPU is asked to do to a batch of large matrices. Each step takes all the items at once.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fusegrad/numbers.hpp"

namespace fusegrad::kernels {

enum class Stored : std::uint8_t { nothing, float64, float32, index, byte, address };

/// A matrix for each item. Entry (i, j) lies `row × item_stride + i × row_stride + j × column_stride` numbers
/// after `data`. If nothing is stored, the entry is that very offset plus `constant`.
struct View {
  void* data = nullptr;
  double constant = 0;
  const Index* row_of = nullptr;  ///< Each item's row; null if that is the item's own number
  std::size_t item_stride = 0;
  int row_stride = 0;
  int column_stride = 0;
  Stored type = Stored::nothing;
  bool is_triangle = false;  ///< Whether a row holds a symmetric matrix as `SymmetricShape` does
};

/// The steps of a stack machine, in the order of how many numbers it takes. A condition is 0 or 1.
enum class EntryOp : std::uint8_t {
  load,  ///< From the next view
  abs,
  sqrt,
  log,
  log1p,
  exp,
  expm1,
  to_float32,
  whole_turns,
  minus_log_cdf,
  hazard,
  add,
  subtract,
  multiply,
  divide,
  max,
  less,
  less_or_equal,
  equal,
  select,
};

/// Gives one entry of one item's matrix, in float64.
struct EntryProgram {
  static constexpr int kMostViews = 24;
  static constexpr int kMostSteps = 64;

  View views[kMostViews];
  EntryOp steps[kMostSteps];
  int length;
};

struct MatrixSize {
  int height = 1;
  int width = 1;

  bool operator==(const MatrixSize&) const = default;
};

/// Stores every entry.
struct Assignment {
  EntryProgram from;
  View to;
  MatrixSize size;
  Index count;
  bool mirrors;  ///< Whether the lower triangle is also stored as the upper
  View only_if;  ///< The items at which this is 0 are passed over.
};

/// Joins the entries of each row, by `add` or `max`, in a fixed order.
struct RowJoin {
  EntryProgram from;
  double* to;
  MatrixSize size;
  Index count;
  EntryOp join;
};

/// A row-major matrix in float64 for each item.
struct Matrices {
  double* first;
  std::size_t stride;  ///< 0 if all items share one
  int pitch;           ///< From one row to the next
  bool is_transposed = false;

  [[nodiscard]] Matrices from(int row, int column) const {
    return {first + static_cast<std::size_t>(row) * pitch + column, stride, pitch};
  }
};

/// Reads the upper triangle of A = L D Lᵀ, and leaves L below the diagonal and D on it.
struct BlockFactorisation {
  static constexpr int kLargest = 32;

  Matrices a;
  int dim;
  Index count;
};

/// C ← C − A B if it `subtracts`, and otherwise C ← A B. A has `inner` columns.
struct Multiplication {
  Matrices a;
  Matrices b;
  Matrices c;
  MatrixSize size;  ///< The size of C
  int inner;
  Index count;
  bool subtracts;
};

/// B ← L⁻¹B or L⁻ᵀB, where L is what lies below the diagonal, with ones on it.
struct Substitution {
  double* const* lower;  ///< Each item's address, in the GPU's memory
  double* const* b;
  int lower_pitch;
  int b_pitch;
  MatrixSize size;  ///< The size of B
  Index count;
  bool transposes;
};

/// Queues each step after the last.
class BatchQueue {
 public:
  virtual ~BatchQueue() = default;

  virtual void run(const Assignment& work) = 0;
  virtual void run(const RowJoin& work) = 0;
  virtual void run(const BlockFactorisation& work) = 0;
  virtual void run(const Multiplication& work) = 0;
  virtual void run(const Substitution& work) = 0;
};

}  // namespace fusegrad::kernels
