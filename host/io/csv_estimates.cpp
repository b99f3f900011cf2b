/// Estimates from the rows of a CSV file.
#include <algorithm>
#include <cmath>
#include <ranges>

#include "host/io/cells.hpp"
#include "host/io/csv_reader.hpp"
#include "host/io/estimate_reader.hpp"
#include "host/io/input_error.hpp"
#include "host/io/table_layout.hpp"

namespace fusegrad::host {
namespace {

using Column = TableLayout::Column;

/// A ROS pose names no object, and poses from several sources are of one.
constexpr std::string_view kRosObject = "robot";

class CsvEstimates final : public EstimateReader {
 public:
  CsvEstimates(LineReader& lines, Content content)
      : EstimateReader(lines),
        content_(std::move(content)),
        file_(lines, {[this](auto names) { return missing_from_header(names, content_); },
                      "JSON Lines, or a line with the columns object and mean_0, or object, x and std_x"}),
        layout_(Header(file_.header(), file_.name(), file_.line()), content_) {}

  [[nodiscard]] FileAxes axes() const override { return layout_.axes; }

  [[nodiscard]] int dim() const override { return static_cast<int>(layout_.dim()); }
  [[nodiscard]] std::size_t line() const override { return file_.line(); }

  void for_each_row(const std::function<void()>& visit) override {
    while (file_.next()) visit();
    numbers_.finish();
  }

  [[nodiscard]] std::optional<std::string_view> text(Key key) const override {
    const auto column = layout_.labels[static_cast<std::size_t>(key)];
    if (!column) return key == Key::object && layout_.quaternion ? std::optional(kRosObject) : std::nullopt;
    return key == Key::sender || key == Key::object || key == Key::scene ? read_id(cell(*column))
                                                                         : cell(*column);
  }

  const Estimate& estimate() override {
    check_row();
    estimate_.mean.clear();
    if (layout_.axes.source == FileAxes::Source::columns && !content_.targets) return with_gaps();
    for (const Column column : layout_.mean) estimate_.mean.push_back(read(column));
    if (layout_.quaternion) append_angles(*layout_.quaternion);
    read_cov(layout_.cov, content_.targets, estimate_);
    return estimate_;
  }

  const Estimate& pose() override {
    const std::vector<Column>& columns = layout_.pose.mean;
    const bool lost = std::ranges::all_of(columns, [&](Column column) { return cell(column).empty(); });
    pose_.mean.clear();
    for (const Column column : columns) pose_.mean.push_back(lost ? NAN : read(column));
    read_cov(layout_.pose.cov, true, pose_);
    return pose_;
  }

 protected:
  std::optional<double> seconds(std::string_view text) override {
    const auto value = numbers_.read(text);
    const auto column = layout_.labels[static_cast<std::size_t>(Key::time)];
    const bool is_ros_stamp = column && file_.header()[*column] != "time";  // In nanoseconds
    return value && is_ros_stamp ? *value / 1e9 : value;
  }

  void check_row() const override {
    if (const std::string fault = file_.fault_of_width(); !fault.empty()) throw MalformedRow(fault);
  }

 private:
  [[nodiscard]] std::string_view cell(Column column) const {
    return column < file_.cells().size() ? file_.cells()[column] : std::string_view();
  }

  double read(Column column) {
    if (const auto value = numbers_.read(cell(column))) return *value;
    refuse(file_.header()[column], cell(column), "a number written like the file's others");
  }

  /// One that is `optional` may have all its cells empty.
  void read_cov(std::span<const CovarianceEntry> entries, bool optional, Estimate& to) {
    to.cov.clear();
    if (optional &&
        std::ranges::all_of(entries, [&](const auto& entry) { return cell(entry.column).empty(); }))
      return;
    fill_covariance(entries, to.mean.size(), to.cov,
                    [&](const CovarianceEntry& entry) { return read(entry.column); });
  }

  /// A named axis is unmeasured in a row that leaves both its value and its spread empty.
  const Estimate& with_gaps() {
    lacks_.assign(layout_.mean.size(), false);
    for (const CovarianceEntry& entry : layout_.cov) {
      if (entry.i == entry.j)
        lacks_[entry.i] = cell(entry.column).empty() && cell(layout_.mean[entry.i]).empty();
    }
    for (const Column column : layout_.mean)
      estimate_.mean.push_back(lacks_[estimate_.mean.size()] ? 0 : read(column));
    fill_covariance(layout_.cov, lacks_.size(), estimate_.cov, [&](const CovarianceEntry& entry) -> double {
      if (lacks_[entry.i] || lacks_[entry.j]) return entry.i == entry.j ? INFINITY : 0;
      return read(entry.column);
    });
    return estimate_;
  }

  /// Rotations about the fixed x, y and z axes, which a ROS covariance refers to. Any length will do.
  void append_angles(const std::array<Column, 4>& quaternion) {
    const auto [x, y, z, w] =
        std::array{read(quaternion[0]), read(quaternion[1]), read(quaternion[2]), read(quaternion[3])};
    const double norm = w * w + x * x + y * y + z * z;
    if (norm == 0) throw MalformedRow("the orientation is all zeros, which is no rotation");
    estimate_.mean.push_back(std::atan2(2 * (w * x + y * z), w * w - x * x - y * y + z * z));
    estimate_.mean.push_back(std::asin(std::clamp(2 * (w * y - z * x) / norm, -1.0, 1.0)));
    estimate_.mean.push_back(std::atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z));
  }

  Content content_;
  CsvReader file_;
  NumberReader numbers_{file_};
  TableLayout layout_;
  Estimate estimate_;
  Estimate pose_;
  std::vector<bool> lacks_;
};

}  // namespace

std::unique_ptr<EstimateReader> open_csv(LineReader& lines, const Content& content) {
  return std::make_unique<CsvEstimates>(lines, content);
}

}  // namespace fusegrad::host
