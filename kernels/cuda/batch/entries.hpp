#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <optional>
#include <vector>

#include "kernels/cuda/batch/work.hpp"

namespace fusegrad::kernels {

/// A number, a column or a matrix for each item of the current `Batch`. An extent of 1 repeats to match a
/// larger one, as in NumPy.
///
/// Entrywise steps only lengthen a program. That runs when its result is needed in memory, so several of them
/// take one pass.
class Entries {
 public:
  Entries(double constant = 0);
  Entries(const View& view, MatrixSize size, std::shared_ptr<void> memory = {});

  static Entries apply(EntryOp step, std::initializer_list<Entries> operands);

  /// A B, by cuBLAS.
  static Entries product(const Entries& a, const Entries& b);

  [[nodiscard]] MatrixSize size() const { return program_->size; }
  [[nodiscard]] std::optional<double> constant() const;

  /// Whether all items have the same entries, which are then worked out once.
  [[nodiscard]] bool is_shared() const;

  [[nodiscard]] Entries repeated_to(MatrixSize size) const;
  [[nodiscard]] Entries transposed() const;
  [[nodiscard]] Entries diagonal() const;

  /// The column that joins each row's entries, by `add` or `max`.
  [[nodiscard]] Entries join_rows(EntryOp join) const;
  [[nodiscard]] Entries join_all(EntryOp join) const;

  /// Returns these entries as a view of memory. Every copy of this object then reads them there.
  [[nodiscard]] Entries evaluated() const;

  struct Copying {
    bool for_each_item = false;  ///< Even if they are shared
    bool mirrors = false;        ///< As in `Assignment`
  };

  /// In new memory, which the caller may overwrite.
  [[nodiscard]] Entries copy(Copying how) const;

  /// Where they are, in a form that cuBLAS takes.
  [[nodiscard]] Matrices matrices() const;

  void store(const View& to, bool mirrors = false, const Entries& only_if = 1) const;

 private:
  struct Program {
    std::vector<EntryOp> steps;
    std::vector<View> views;
    std::vector<std::shared_ptr<void>> memory;
    MatrixSize size;
  };

  explicit Entries(Program program);
  static Entries unset(MatrixSize size, bool shared);

  [[nodiscard]] bool is_view() const { return program_->steps.size() == 1; }
  [[nodiscard]] const View& view() const { return program_->views.front(); }
  [[nodiscard]] EntryProgram flat() const;
  void evaluate() const { *program_ = *copy({}).program_; }

  std::shared_ptr<Program> program_;
};

/// The items that one run of a kernel has, and their memory. It is the thread's current one while it lives.
class Batch {
 public:
  Batch(BatchQueue& queue, Index count, int dim, double* memory);
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  ~Batch();

  /// Lanes are made from a number alone, so they find their batch here.
  static Batch& current();

  static std::size_t doubles_for_each(int dim);

  [[nodiscard]] BatchQueue& queue() const { return queue_; }

  /// How many matrices there are to work on.
  [[nodiscard]] Index count(bool shared) const { return shared ? 1 : count_; }

  /// Steps run in order, so memory may be taken again as soon as the host has let go of it.
  std::shared_ptr<void> take(MatrixSize size);

  /// The items for which the condition holds are to be run again, in crews.
  void leave_to_crews(const Entries& condition);
  [[nodiscard]] const std::optional<Entries>& left_to_crews() const { return left_; }

 private:
  BatchQueue& queue_;
  Index count_;
  std::vector<double*> free_vectors_;
  std::vector<double*> free_matrices_;
  std::optional<Entries> left_;  // This gives its memory back, so it must be destroyed before the free lists.
};

/// Overwrites B with L⁻¹B or L⁻ᵀB. L is what lies below the diagonal of `lower`, with ones on it.
void substitute_in_place(const Matrices& lower, const Matrices& b, MatrixSize size, bool transposes);

/// The view of some matrices that are not transposed.
View view_of(const Matrices& matrices, MatrixSize size);

}  // namespace fusegrad::kernels
