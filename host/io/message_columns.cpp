/// Messages straight from typed columns. A row that has an empty or doubtful cell goes to the reader of
/// files, so that it means what it would there.
#include <algorithm>
#include <cmath>
#include <deque>

#include "host/io/cells.hpp"
#include "host/io/message_table.hpp"

namespace fusegrad::host {
namespace {

using LabelColumn = std::optional<Header::Column>;

/// Gives a batch's numbers to the ids in one column. Each distinct text is looked up once.
class IdColumn {
 public:
  IdColumn(const ColumnTable& table, LabelColumn column, Numbering& ids)
      : table_(table),
        column_(column.value_or(0)),
        typed_(column ? &table.typed(*column) : nullptr),
        ids_(ids) {
    if (typed_ != nullptr) number_of_code_.assign(typed_->texts.size(), -1);
  }

  [[nodiscard]] bool exists() const { return typed_ != nullptr; }
  [[nodiscard]] bool is_empty(std::size_t row) const { return typed_ != nullptr && typed_->is_empty(row); }
  [[nodiscard]] std::string_view text() const { return read_id(table_.cell(column_)); }

  Index number(std::size_t row) {
    if (typed_->kind != TypedColumn::Kind::texts) return ids_.number(text());
    Index& known = number_of_code_[typed_->codes[row]];
    return known >= 0 ? known : known = ids_.number(text());
  }

 private:
  const ColumnTable& table_;
  Header::Column column_;
  const TypedColumn* typed_;
  Numbering& ids_;
  std::vector<Index> number_of_code_;
};

/// The numbers of some columns. A cell that is empty or text is NaN.
class RealColumns {
 public:
  explicit RealColumns(ColumnTable& table) : table_(table), values_(table.header().size()) {}

  void add(Header::Column column) {
    const TypedColumn& typed = table_.typed(column);
    values_[column] = typed.reals().data();
    if (typed.kind == TypedColumn::Kind::numbers) return;
    std::vector<double>& converted = converted_.emplace_back(table_.rows());
    for (std::size_t row = 0; row < converted.size(); ++row) {
      table_.move_to(row);
      converted[row] = table_.stored_number(column).value_or(NAN);
    }
    values_[column] = converted.data();
  }

  void add(std::span<const Header::Column> mean, std::span<const CovarianceEntry> cov) {
    for (const Header::Column column : mean) add(column);
    for (const CovarianceEntry& entry : cov) add(entry.column);
  }

  [[nodiscard]] double at(Header::Column column, std::size_t row) const { return values_[column][row]; }

  /// Returns whether every cell holds a number.
  bool read(std::span<const Header::Column> mean, std::span<const CovarianceEntry> cov, std::size_t row,
            Estimate& estimate) const {
    bool is_whole = true;
    const auto value_in = [&](Header::Column column) {
      is_whole &= !std::isnan(at(column, row));
      return at(column, row);
    };
    estimate.mean.resize(mean.size());
    std::ranges::transform(mean, estimate.mean.begin(), value_in);
    if (!cov.empty())
      fill_covariance(cov, mean.size(), estimate.cov,
                      [&](const auto& entry) { return value_in(entry.column); });
    return is_whole;
  }

 private:
  ColumnTable& table_;
  std::vector<const double*> values_;
  std::deque<std::vector<double>> converted_;
};

/// Reads a counter or an epoch. Returns false if the cell is not plainly a whole number from 0.
bool read_count(const TypedColumn* column, std::size_t row, std::uint64_t& count) {
  if (column == nullptr) return true;
  if (column->kind == TypedColumn::Kind::numbers) {
    const double value = column->reals()[row];
    const bool is_count = value >= 0 && value < 0x1p53 && value == std::floor(value);
    count = is_count ? static_cast<std::uint64_t>(value) : 0;
    return is_count;
  }
  if (column->integers.empty() || column->is_empty(row)) return false;
  count = column->integers[row];
  return column->integers[row] >= 0 || column->kind == TypedColumn::Kind::unsigned_integers;
}

}  // namespace

void MessageTable::read_columns(EstimateReader& reader, ColumnTable& table, const TableLayout& layout) {
  const auto label = [&](Key key) { return layout.labels[static_cast<std::size_t>(key)]; };
  const auto typed = [&](LabelColumn column) { return column ? &table.typed(*column) : nullptr; };
  IdColumn sender(table, label(Key::sender), batch_.senders);
  IdColumn object(table, label(Key::object), batch_.objects);
  IdColumn scene(table, label(Key::scene), batch_.scenes);
  const TypedColumn* counter = typed(label(Key::counter));
  const TypedColumn* epoch = typed(label(Key::epoch));
  const LabelColumn time = counter == nullptr || options_.wants_time ? label(Key::time) : LabelColumn();
  RealColumns reals(table);
  reals.add(layout.mean, layout.cov);
  reals.add(layout.pose.mean, layout.pose.cov);
  if (time) reals.add(*time);

  const std::size_t total = size() + table.rows();
  const auto reserve = [&](auto&... columns) { (columns.reserve(total), ...); };
  reserve(origins_, batch_.sender, batch_.object, batch_.counter, batch_.epoch, batch_.rank, batch_.time);
  batch_.mean.reserve(total * layout.dim());
  batch_.cov.reserve(total * layout.dim() * layout.dim());
  lacked_a_sender_ = lacked_a_sender_ || !sender.exists();
  has_epochs_ = has_epochs_ || epoch != nullptr;

  const bool zero_is_unmeasured =
      options_.reading != nullptr && options_.reading->options().zero_is_unmeasured;
  const Order untimed = counter != nullptr ? Order::counter : Order::position;
  Estimate estimate;
  Estimate pose;
  for (std::size_t row = 0; row < table.rows(); ++row) {
    table.move_to(row);
    MessageHeader header{.counter = rows_read_ + 1,
                         .time = time ? reals.at(*time, row) : NAN,
                         .order = time && counter == nullptr ? Order::time : untimed};
    const bool is_regular =
        reals.read(layout.mean, layout.cov, row, estimate) &&
        reals.read(layout.pose.mean, layout.pose.cov, row, pose) && (!time || std::isfinite(header.time)) &&
        read_count(counter, row, header.counter) && read_count(epoch, row, header.epoch) &&
        !sender.is_empty(row) && !object.is_empty(row) && !scene.is_empty(row);
    if (!is_regular || (options_.is_too_late &&
                        options_.is_too_late(sender.exists() ? sender.text() : files_sender_, header.time))) {
      if (!table.row_is_blank()) read_row(reader);
      continue;
    }
    ++rows_read_;
    header.sender = sender.exists() ? sender.number(row) : batch_.senders.number(files_sender_);
    header.object = object.exists() ? object.number(row) : batch_.objects.number(object_of(reader));
    if (scene.exists()) header.scene = scene.number(row);
    if (zero_is_unmeasured) take_zeros_as_unmeasured(estimate);
    append(header, row + 1, view_of(estimate), view_of(pose));
  }
}

}  // namespace fusegrad::host
