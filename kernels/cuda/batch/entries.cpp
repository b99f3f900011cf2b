#include "kernels/cuda/batch/entries.hpp"

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <utility>

#include "kernels/cuda/tuning.hpp"

namespace fusegrad::kernels {
namespace {

thread_local Batch* current_batch = nullptr;

/// Folds one of the commonest steps on the host, if both operands are constants.
std::optional<double> folded(EntryOp step, std::optional<double> x, std::optional<double> y) {
  if (!x || !y) return {};
  switch (step) {
    case EntryOp::add: return *x + *y;
    case EntryOp::subtract: return *x - *y;
    case EntryOp::multiply: return *x * *y;
    case EntryOp::equal: return *x == *y ? 1 : 0;
    default: return {};
  }
}

/// The pitch of a view that is a row-major matrix in float64, and otherwise 0.
int pitch_of(const View& view, MatrixSize size) {
  const bool is_plain = view.type == Stored::float64 && view.row_of == nullptr && !view.is_triangle;
  if (!is_plain || (size.width > 1 && view.column_stride != 1)) return 0;
  if (size.height == 1) return size.width;
  return view.row_stride >= size.width ? view.row_stride : 0;
}

/// Returns each item's address. Those have under 53 bits, so a float64 holds them exactly.
Entries addresses_of(const Matrices& matrices, bool shared) {
  const std::shared_ptr<void> memory = Batch::current().take({});
  const View list{.data = memory.get(), .item_stride = shared ? 0U : 1U, .type = Stored::address};
  const View addresses{.constant = static_cast<double>(reinterpret_cast<std::uintptr_t>(matrices.first)),
                       .item_stride = matrices.stride * sizeof(double)};
  Entries(addresses, {}).store(list);
  return {view_of({static_cast<double*>(memory.get()), 1, 1}, {}), {}, memory};
}

}  // namespace

View view_of(const Matrices& matrices, MatrixSize size) {
  return {.data = matrices.first,
          .item_stride = matrices.stride,
          .row_stride = size.height > 1 ? matrices.pitch : 0,
          .column_stride = size.width > 1 ? 1 : 0,
          .type = Stored::float64};
}

Entries::Entries(Program program) : program_(std::make_shared<Program>(std::move(program))) {}

Entries::Entries(double constant) : Entries(View{.constant = constant}, {}) {}

Entries::Entries(const View& view, MatrixSize size, std::shared_ptr<void> memory)
    : Entries(Program{{EntryOp::load}, {view}, {std::move(memory)}, size}) {}

Entries Entries::unset(MatrixSize size, bool shared) {
  std::shared_ptr<void> memory = Batch::current().take(size);
  const std::size_t stride = shared ? 0 : size.height * size.width;
  const View view = view_of({static_cast<double*>(memory.get()), stride, size.width}, size);
  return {view, size, std::move(memory)};
}

Entries Entries::apply(EntryOp step, std::initializer_list<Entries> operands) {
  const Entries* each = operands.begin();
  if (const auto holds = each[0].constant(); step == EntryOp::select && holds)
    return each[*holds != 0 ? 1 : 2];
  if (operands.size() == 2) {
    if (const auto known = folded(step, each[0].constant(), each[1].constant())) return *known;
  }

  Program joined;
  for (const Entries& operand : operands) {
    joined.size = {std::max(joined.size.height, operand.size().height),
                   std::max(joined.size.width, operand.size().width)};
  }
  for (const Entries& operand : operands) {
    // An operand that is repeated would be worked out again for each entry.
    const bool is_long = operand.program_->views.size() * operands.size() > EntryProgram::kMostViews ||
                         operand.program_->steps.size() * operands.size() >= EntryProgram::kMostSteps;
    if (!operand.is_view() && (is_long || operand.size() != joined.size)) operand.evaluate();
    const Program& own = *operand.program_;
    joined.steps.insert(joined.steps.end(), own.steps.begin(), own.steps.end());
    joined.views.insert(joined.views.end(), own.views.begin(), own.views.end());
    joined.memory.insert(joined.memory.end(), own.memory.begin(), own.memory.end());
  }
  joined.steps.push_back(step);
  return Entries(std::move(joined));
}

Entries Entries::product(const Entries& a, const Entries& b) {
  const Matrices left = a.matrices();
  const Matrices right = b.matrices();
  const bool shared = a.is_shared() && b.is_shared();
  Entries c = unset({a.size().height, b.size().width}, shared);
  const Batch& batch = Batch::current();
  batch.queue().run(
      Multiplication{left, right, c.matrices(), c.size(), a.size().width, batch.count(shared), false});
  return c;
}

std::optional<double> Entries::constant() const {
  const bool varies = !is_shared() || view().row_stride != 0 || view().column_stride != 0;
  return is_view() && view().type == Stored::nothing && !varies ? std::optional(view().constant)
                                                                : std::nullopt;
}

bool Entries::is_shared() const {
  return std::ranges::all_of(program_->views, [](const View& view) { return view.item_stride == 0; });
}

Entries Entries::repeated_to(MatrixSize size) const {
  if (size == this->size()) return *this;
  Program result = *evaluated().program_;
  result.size = size;
  return Entries(std::move(result));
}

Entries Entries::transposed() const {
  Program result = *program_;
  for (View& view : result.views) std::swap(view.row_stride, view.column_stride);
  std::swap(result.size.height, result.size.width);
  return Entries(std::move(result));
}

Entries Entries::diagonal() const {
  Program result = *program_;
  for (View& view : result.views) view.row_stride += std::exchange(view.column_stride, 0);
  result.size = {std::max(size().height, size().width), 1};
  return Entries(std::move(result));
}

Entries Entries::join_rows(EntryOp join) const {
  Entries result = unset({size().height, 1}, is_shared());
  const Batch& batch = Batch::current();
  batch.queue().run(RowJoin{flat(), result.matrices().first, size(), batch.count(is_shared()), join});
  return result;
}

Entries Entries::join_all(EntryOp join) const {
  const Entries column = size().width > 1 ? join_rows(join) : *this;
  return size().height > 1 ? column.transposed().join_rows(join) : column;
}

Entries Entries::evaluated() const {
  if (!is_view()) evaluate();
  return *this;
}

Entries Entries::copy(Copying how) const {
  Entries result = unset(size(), is_shared() && !how.for_each_item);
  store(result.view(), how.mirrors);
  return result;
}

Matrices Entries::matrices() const {
  const auto at = [&](int pitch, bool is_transposed) {
    return Matrices{static_cast<double*>(view().data), view().item_stride, pitch, is_transposed};
  };
  if (is_view() && pitch_of(view(), size()) == 0) {
    const Entries turned = transposed();
    if (const int pitch = pitch_of(turned.view(), turned.size()); pitch > 0) return at(pitch, true);
  }
  if (!is_view() || pitch_of(view(), size()) == 0) evaluate();
  return at(pitch_of(view(), size()), false);
}

void Entries::store(const View& to, bool mirrors, const Entries& only_if) const {
  const Batch& batch = Batch::current();
  const View condition = only_if.evaluated().view();
  batch.queue().run(Assignment{flat(), to, size(), batch.count(to.item_stride == 0), mirrors, condition});
}

EntryProgram Entries::flat() const {
  EntryProgram result{.views = {}, .steps = {}, .length = static_cast<int>(program_->steps.size())};
  std::ranges::copy(program_->views, result.views);
  std::ranges::copy(program_->steps, result.steps);
  return result;
}

void substitute_in_place(const Matrices& lower, const Matrices& b, MatrixSize size, bool transposes) {
  const bool shared = b.stride == 0;
  const Entries of_lower = addresses_of(lower, shared);
  const Entries of_b = addresses_of(b, shared);
  const auto list = [](const Entries& addresses) {
    return reinterpret_cast<double**>(addresses.matrices().first);
  };
  const Batch& batch = Batch::current();
  batch.queue().run(
      Substitution{list(of_lower), list(of_b), lower.pitch, b.pitch, size, batch.count(shared), transposes});
}

Batch::Batch(BatchQueue& queue, Index count, int dim, double* memory) : queue_(queue), count_(count) {
  const std::size_t vector = static_cast<std::size_t>(count) * dim;
  for (unsigned k = 0; k < tuning::kMatricesInBatch; ++k)
    free_matrices_.push_back(std::exchange(memory, memory + vector * dim));
  for (unsigned k = 0; k < tuning::kVectorsInBatch; ++k)
    free_vectors_.push_back(std::exchange(memory, memory + vector));
  current_batch = this;
}

Batch::~Batch() { current_batch = nullptr; }

Batch& Batch::current() { return *current_batch; }

std::size_t Batch::doubles_for_each(int dim) {
  return std::size_t{tuning::kMatricesInBatch * dim + tuning::kVectorsInBatch} * dim;
}

std::shared_ptr<void> Batch::take(MatrixSize size) {
  std::vector<double*>& free = size.height > 1 && size.width > 1 ? free_matrices_ : free_vectors_;
  if (free.empty()) throw std::logic_error("a batch holds more arrays than tuning.hpp allows");
  double* slot = free.back();
  free.pop_back();
  return {slot, [&free](double* given_back) { free.push_back(given_back); }};
}

void Batch::leave_to_crews(const Entries& condition) {
  left_ = Entries::apply(EntryOp::max, {left_.value_or(0), condition}).evaluated();
}

}  // namespace fusegrad::kernels
