/// Messages straight from typed columns, a block of rows at a time. A row that has an empty or doubtful cell
/// goes to the reader of files, so that it means what it would there.
#include <algorithm>
#include <cmath>

#include "host/arrays/array_rows.hpp"
#include "host/io/cells.hpp"
#include "host/io/message_table.hpp"

namespace fusegrad::host {
namespace {

/// A block's numbers stay in the cache while they are turned from columns into rows.
constexpr std::size_t kNumbersInABlock = 1 << 12;

using LabelColumn = std::optional<Header::Column>;

/// Some consecutive rows of a table. Reading a cell that is not plain marks its row as irregular.
class Block {
 public:
  explicit Block(ColumnTable& table) : table_(table) {}

  void move_to(std::size_t first, std::size_t rows) {
    first_ = first;
    is_regular.assign(rows, 1);
  }

  /// Returns the block's part of a column, valid until the next call.
  const double* numbers(Header::Column column) {
    const TypedColumn& typed = table_.typed(column);
    const bool is_stored = typed.kind == TypedColumn::Kind::numbers;
    converted_.resize(is_stored ? 0 : is_regular.size());
    for (std::size_t row = 0; row < converted_.size(); ++row) {
      table_.move_to(first_ + row);
      converted_[row] = table_.stored_number(column).value_or(NAN);
    }
    const double* values = is_stored ? typed.reals().data() + first_ : converted_.data();
    for (std::size_t row = 0; row < is_regular.size(); ++row)
      is_regular[row] &= std::isnan(values[row]) ? 0 : 1;
    return values;
  }

  void read(std::span<const Header::Column> mean, std::span<const CovarianceEntry> cov, EstimateColumns& to) {
    const std::size_t rows = is_regular.size();
    to.mean.resize(rows * mean.size());
    for (std::size_t axis = 0; axis < mean.size(); ++axis) {
      const double* values = numbers(mean[axis]);
      for (std::size_t row = 0; row < rows; ++row) to.mean[row * mean.size() + axis] = values[row];
    }
    if (cov.empty()) return;
    fill_covariances(cov, mean.size(), rows, to.cov,
                     [&](const CovarianceEntry& entry) { return numbers(entry.column); });
  }

  /// Reads counters or epochs. They are 0 if there is no such column.
  void read(LabelColumn column, std::vector<std::uint64_t>& counts) {
    counts.assign(is_regular.size(), 0);
    if (!column) return;
    const TypedColumn& typed = table_.typed(*column);
    const double* reals = typed.integers.empty() ? numbers(*column) : nullptr;
    for (std::size_t row = 0; row < counts.size(); ++row) {
      if (reals == nullptr) {
        const std::int64_t count = typed.integers[first_ + row];
        counts[row] = count;
        if (count < 0 && typed.kind == TypedColumn::Kind::integers) is_regular[row] = 0;
      } else if (reals[row] >= 0 && reals[row] < 0x1p53 && reals[row] == std::floor(reals[row])) {
        counts[row] = static_cast<std::uint64_t>(reals[row]);
      } else {
        is_regular[row] = 0;
      }
    }
    require(column);
  }

  void require(LabelColumn column) {
    if (!column) return;
    const TypedColumn& typed = table_.typed(*column);
    for (std::size_t row = 0; row < is_regular.size(); ++row)
      is_regular[row] &= typed.is_empty(first_ + row) ? 0 : 1;
  }

  std::vector<int> is_regular;

 private:
  ColumnTable& table_;
  std::size_t first_ = 0;
  std::vector<double> converted_;
};

/// Gives a batch's numbers to the ids in one column. Each distinct text is looked up once.
class IdColumn {
 public:
  IdColumn(ColumnTable& table, LabelColumn its_column, Numbering& ids, bool is_scene = false)
      : column(its_column),
        table_(table),
        ids_(ids),
        is_scene_(is_scene),
        number_of_code_(column ? table.typed(*column).texts.size() : 0, -1) {}

  std::string_view text(std::size_t row) {
    table_.move_to(row);
    const std::string_view id = read_id(table_.cell(column.value_or(0)));
    return is_scene_ ? read_scene(id) : id;
  }

  void append(std::size_t first, std::size_t end, std::vector<Index>& numbers) {
    const std::vector<Index>& codes = table_.typed(column.value_or(0)).codes;
    for (std::size_t row = first; row < end; ++row) {
      Index unknown = -1;
      Index& number = codes.empty() ? unknown : number_of_code_[codes[row]];
      if (number < 0) number = ids_.number(text(row));
      numbers.push_back(number);
    }
  }

  const LabelColumn column;

 private:
  ColumnTable& table_;
  Numbering& ids_;
  bool is_scene_;
  std::vector<Index> number_of_code_;
};

}  // namespace

class MessageTable::ColumnReader {
 public:
  ColumnReader(MessageTable& messages, EstimateReader& reader, ColumnTable& table, const TableLayout& layout)
      : messages_(messages), reader_(reader), table_(table), layout_(layout) {}

  void run() {
    const std::size_t total = messages_.size() + table_.rows();
    reserve_columns(total, messages_.origins_, batch_.sender, batch_.object, batch_.counter, batch_.epoch,
                    batch_.rank, batch_.time);
    batch_.mean.reserve(total * layout_.dim());
    batch_.cov.reserve(total * layout_.dim() * layout_.dim());
    messages_.lacked_a_sender_ = messages_.lacked_a_sender_ || !sender_.column;
    messages_.has_epochs_ = messages_.has_epochs_ || label(Key::epoch);

    const std::size_t most_rows = kNumbersInABlock / (layout_.dim() * layout_.dim()) + 1;
    for (std::size_t first = 0; first < table_.rows(); first += most_rows) {
      read_block(first, std::min(most_rows, table_.rows() - first));
      const std::vector<int>& is_regular = block_.is_regular;
      for (auto begin = is_regular.begin(); begin != is_regular.end(); ++begin) {
        const auto end = std::find(begin, is_regular.end(), 0);
        append(first, begin - is_regular.begin(), end - begin);
        if (end == is_regular.end()) break;
        begin = end;
        table_.move_to(first + (end - is_regular.begin()));
        if (!table_.row_is_blank()) messages_.read_row(reader_);
      }
    }
  }

 private:
  [[nodiscard]] LabelColumn label(Key key) const { return layout_.labels[static_cast<std::size_t>(key)]; }

  void read_block(std::size_t first, std::size_t rows) {
    const ReadOptions& options = messages_.options_;
    block_.move_to(first, rows);
    block_.read(layout_.mean, layout_.cov, estimates_);
    block_.read(layout_.pose.mean, layout_.pose.cov, poses_);
    block_.read(label(Key::counter), counter_);
    block_.read(label(Key::epoch), epoch_);
    for (const IdColumn* ids : {&sender_, &object_, &scene_}) block_.require(ids->column);
    time_.assign(rows, NAN);
    if (time_column_) std::copy_n(block_.numbers(*time_column_), rows, time_.begin());
    if (time_column_ && !table_.holds_dates(*time_column_))
      std::ranges::transform(time_, time_.begin(),
                             [&](double ticks) { return options.reading->seconds_of(ticks); });
    const bool zero_is_unmeasured = options.reading->options().zero_is_unmeasured;
    const std::size_t dim = layout_.dim();
    for (std::size_t row = 0; row < rows; ++row) {
      const bool is_late =
          options.is_too_late &&
          options.is_too_late(sender_.column ? sender_.text(first + row) : messages_.files_sender_,
                              time_[row]);
      if (is_late || std::isinf(time_[row]) || messages_.needs_aligning_ || messages_.other_form_ ||
          layout_.pose.is_vector)
        block_.is_regular[row] = 0;
      if (zero_is_unmeasured)
        take_zeros_as_unmeasured(std::span(estimates_.cov).subspan(row * dim * dim, dim * dim), dim);
    }
  }

  [[nodiscard]] EstimateView row_in(const EstimateColumns& columns, std::size_t row) const {
    const std::size_t dim = &columns == &poses_ ? layout_.pose.mean.size() : layout_.dim();
    return {row_of(columns.mean, row, dim), row_of(columns.cov, row, columns.cov.empty() ? 0 : dim * dim)};
  }

  /// Appends `count` rows from `offset` on, of the block that starts at the table's row `start`.
  void append(std::size_t start, std::size_t offset, std::size_t count) {
    if (count == 0) return;
    const std::size_t first = start + offset;
    if (sender_.column) sender_.append(first, first + count, batch_.sender);
    if (object_.column) object_.append(first, first + count, batch_.object);
    if (scene_.column) scene_.append(first, first + count, batch_.scene);
    const bool has_counter = label(Key::counter).has_value();
    const Order untimed = has_counter ? Order::counter : Order::position;
    const Order order = time_column_ && !has_counter ? Order::time : untimed;
    for (std::size_t row = offset; row < offset + count; ++row) {
      ++messages_.rows_read;
      if (!sender_.column) batch_.sender.push_back(batch_.senders.number(messages_.files_sender_));
      if (!object_.column) batch_.object.push_back(batch_.objects.number(messages_.object_of(reader_)));
      messages_.append_header({.counter = has_counter ? counter_[row] : messages_.rows_read,
                               .epoch = epoch_[row],
                               .time = time_[row],
                               .order = order},
                              start + row + 1);
      messages_.check_units(start + row + 1, time_[row], row_in(estimates_, row), row_in(poses_, row));
      if (!may_hide_ids_) continue;
      table_.move_to(start + row);
      messages_.check_unread(reader_);
    }
    const auto add = [&](Ragged& to, const std::vector<double>& from) {
      const std::size_t width = from.size() / block_.is_regular.size();
      to.append(std::span(from).subspan(offset * width, count * width), count);
    };
    add(batch_.mean, estimates_.mean);
    add(batch_.cov, estimates_.cov);
    add(batch_.pose, poses_.mean);
    add(batch_.pose_cov, poses_.cov);
  }

  MessageTable& messages_;
  MessageBatch& batch_ = messages_.batch_;
  EstimateReader& reader_;
  ColumnTable& table_;
  const TableLayout& layout_;
  IdColumn sender_{table_, label(Key::sender), batch_.senders};
  IdColumn object_{table_, label(Key::object), batch_.objects};
  IdColumn scene_{table_, label(Key::scene), batch_.scenes, true};
  LabelColumn time_column_ = label(Key::time);
  const bool may_hide_ids_ = (!sender_.column || !object_.column) &&
                             std::ranges::any_of(layout_.unread, [this](Header::Column column) {
                               return table_.may_hold_text(column);
                             });

  Block block_{table_};
  EstimateColumns estimates_;
  EstimateColumns poses_;
  std::vector<std::uint64_t> counter_;
  std::vector<std::uint64_t> epoch_;
  std::vector<double> time_;
};

void MessageTable::read_columns(EstimateReader& reader, ColumnTable& table, const TableLayout& layout) {
  ColumnReader(*this, reader, table, layout).run();
}

}  // namespace fusegrad::host
