/// Estimates from the rows of a CSV file, or of columns in memory.
#include <algorithm>
#include <cmath>
#include <ranges>

#include "host/io/cells.hpp"
#include "host/io/csv_reader.hpp"
#include "host/io/estimate_reader.hpp"
#include "host/io/ros_layout.hpp"
#include "host/io/table_layout.hpp"

namespace fusegrad::host {
namespace {

using Column = TableLayout::Column;

/// `Rows` is `Table`, or `CsvReader` so that reading a cell of a file takes no virtual call.
template <class Rows>
class TableEstimates final : public EstimateReader {
 public:
  TableEstimates(std::unique_ptr<Table> file, Content content)
      : EstimateReader(file->name(), std::move(content)),
        file_(static_cast<Rows*>(file.release())),
        layout_(Header(file_->header(), file_->name(), file_->line()), content_) {
    layout_.axes.had_a_quaternion = file_->had_a_quaternion();
    for (std::size_t k = 0; const char* axis : {"x", "y", "z"}) {
      const auto found = std::ranges::find(layout_.axes.names, axis);
      position_[k++] =
          found != layout_.axes.names.end() ? static_cast<int>(found - layout_.axes.names.begin()) : -1;
    }
  }

  [[nodiscard]] FileAxes axes() const override { return layout_.axes; }
  [[nodiscard]] Table* table() override { return file_.get(); }
  [[nodiscard]] const TableLayout* layout() const override { return &layout_; }
  [[nodiscard]] int dim() const override { return static_cast<int>(layout_.dim()); }
  [[nodiscard]] std::size_t line() const override { return file_->line(); }

  void for_each_row(const std::function<void()>& visit) override {
    while (file_->next()) visit();
    numbers_.finish();
  }

  [[nodiscard]] std::optional<std::string_view> text(Key key) const override {
    const auto column = layout_.labels[static_cast<std::size_t>(key)];
    if (!column) return std::nullopt;
    return key == Key::sender || key == Key::object || key == Key::scene ? read_id(cell(*column))
                                                                         : cell(*column);
  }

  const Estimate& estimate() override {
    check_row();
    gaps_.clear();
    estimate_.mean.clear();
    for (const Column column : layout_.mean) {
      const std::size_t axis = estimate_.mean.size();
      estimate_.mean.push_back(read_or_note(column, axis, axis));
    }
    estimate_.cov.clear();
    if (!content_.targets || !are_empty(layout_.cov)) {
      fill_covariance(layout_.cov, layout_.dim(), estimate_.cov, [&](const CovarianceEntry& entry) {
        return is_left_out(entry) ? INFINITY : read_or_note(entry.column, entry.i, entry.j);
      });
    }
    close_gaps(estimate_);
    if (const LocalFrame::Place* place = file_->place_of_spreads())
      turn_covariance(*place, position_, estimate_.cov);
    return estimate_;
  }

  const Estimate& pose() override {
    const std::vector<Column>& columns = layout_.pose.mean;
    const bool lost = std::ranges::all_of(columns, [&](Column column) { return file_->is_empty(column); });
    pose_.mean.clear();
    for (const Column column : columns) pose_.mean.push_back(lost ? NAN : read(column));
    pose_.cov.clear();
    if (!are_empty(layout_.pose.cov)) {
      fill_covariance(layout_.pose.cov, columns.size(), pose_.cov,
                      [&](const CovarianceEntry& entry) { return read(entry.column); });
    }
    layout_.pose.give_angles(pose_, reading().options().degrees);
    return pose_;
  }

  std::span<const UnreadCell> unread_cells() override {
    unread_.clear();
    for (const Column column : layout_.unread) {
      const bool has_text = file_->may_hold_text(column) && is_text(cell(column));
      unread_.push_back({file_->header()[column], has_text ? cell(column) : std::string_view()});
    }
    return unread_;
  }

 protected:
  [[nodiscard]] bool has_plain_times() const override {
    const auto column = layout_.labels[static_cast<std::size_t>(Key::time)];
    return !column || !file_->holds_dates(*column);
  }

  std::optional<double> seconds() override {
    const auto column = layout_.labels[static_cast<std::size_t>(Key::time)];
    return column ? numbers_.read(*file_, *column) : std::nullopt;
  }

  void check_row() const override {
    if (const std::string fault = file_->row_fault(); !fault.empty()) throw MalformedRow(fault);
  }

 private:
  [[nodiscard]] std::string_view cell(Column column) const { return file_->cell(column); }

  [[nodiscard]] bool are_empty(std::span<const CovarianceEntry> entries) const {
    return std::ranges::all_of(entries, [&](const auto& entry) { return file_->is_empty(entry.column); });
  }

  /// A named axis is unmeasured in a message that leaves both its value and its spread empty.
  [[nodiscard]] bool is_left_out(const CovarianceEntry& entry) const {
    return entry.i == entry.j && file_->is_empty(entry.column) && file_->is_empty(layout_.mean[entry.i]) &&
           layout_.axes.source == FileAxes::Source::columns && !content_.targets;
  }

  double read(Column column) {
    if (const auto value = numbers_.read(*file_, column)) return *value;
    throw MalformedRow(unreadable_number(file_->header()[column], cell(column)));
  }

  double read_or_note(Column column, std::size_t i, std::size_t j) {
    if (const auto value = numbers_.read(*file_, column)) return *value;
    return gaps_.add(i, j, unreadable_number(file_->header()[column], cell(column)));
  }

  std::unique_ptr<Rows> file_;
  NumberReader numbers_{*file_};
  TableLayout layout_;
  std::array<int, 3> position_{};  ///< Where x, y and z are among the axes
  Estimate estimate_;
  Estimate pose_;
  std::vector<UnreadCell> unread_;
};

}  // namespace

std::unique_ptr<EstimateReader> open_table(Input& input, const Content& content) {
  const std::vector<std::string> kept =
      content.reading != nullptr ? content.reading->options().axes : std::vector<std::string>();
  auto file = input.table({[content](auto names) { return missing_from_header(names, content); },
                           "JSON Lines, a ROS export, or a line with the column mean_0, or x and std_x",
                           content.reading, content.targets ? TableUse::targets : TableUse::messages,
                           content.targets ? content.names : kept});
  if (is_ros_header(file->header())) return open_ros(std::move(file), content);
  if (dynamic_cast<CsvReader*>(file.get()) != nullptr)
    return std::make_unique<TableEstimates<CsvReader>>(std::move(file), content);
  return std::make_unique<TableEstimates<Table>>(std::move(file), content);
}

}  // namespace fusegrad::host
