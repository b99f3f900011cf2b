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
using Entry = TableLayout::Entry;

/// A ROS pose names no object, and poses from several sources are of one.
constexpr std::string_view kRosObject = "robot";

class CsvEstimates final : public EstimateReader {
 public:
  CsvEstimates(LineReader& lines, Content content)
      : EstimateReader(lines), file_(lines), layout_(file_, content), content_(content) {}

  [[nodiscard]] int dim() const override { return static_cast<int>(layout_.dim()); }
  [[nodiscard]] std::size_t line() const override { return file_.line(); }

  void for_each_row(const std::function<void()>& visit) override {
    while (file_.next()) visit();
    numbers_.finish();
  }

  [[nodiscard]] std::optional<std::string_view> text(Key key) const override {
    const auto column = layout_.labels[static_cast<std::size_t>(key)];
    if (!column) return key == Key::object && layout_.quaternion ? std::optional(kRosObject) : std::nullopt;
    return key == Key::sender || key == Key::object ? read_id(cell(*column)) : cell(*column);
  }

  const Estimate& estimate() override {
    check_row();
    estimate_.mean.clear();
    for (const Column column : layout_.mean) estimate_.mean.push_back(read(column));
    if (layout_.quaternion) append_angles(*layout_.quaternion);
    const auto is_empty = [&](const Entry& entry) { return cell(entry.column).empty(); };
    if (content_ == Content::targets && std::ranges::all_of(layout_.cov, is_empty)) {
      estimate_.cov.clear();
    } else {
      read_cov();
    }
    return estimate_;
  }

 protected:
  std::optional<double> number(std::string_view text) override { return numbers_.read(text); }

  /// With a cell too many or too few, the numbers may all be readable and in the wrong columns.
  void check_row() const override {
    const std::vector<std::string_view>& cells = file_.cells();
    const std::size_t width = file_.header().size();
    if (cells.size() < width ||
        !std::ranges::all_of(cells | std::views::drop(width), &std::string_view::empty))
      throw MalformedRow(fmt::format("the row has {} cells, but the header has {}", cells.size(), width));
  }

 private:
  [[nodiscard]] std::string_view cell(Column column) const {
    return column < file_.cells().size() ? file_.cells()[column] : std::string_view();
  }

  double read(Column column) {
    if (const auto value = numbers_.read(cell(column))) return *value;
    refuse(file_.header()[column], cell(column), "a number written like the file's others");
  }

  void read_cov() {
    const std::size_t dim = layout_.dim();
    estimate_.cov.assign(dim * dim, 0);
    for (const auto& [column, i, j, form] : layout_.cov) {
      const double value = read(column);
      // A negative deviation stays negative, so that the −1 of "no estimate" is still set aside.
      estimate_.cov[i * dim + j] = form == Entry::Form::deviation ? value * std::abs(value) : value;
      if (form == Entry::Form::mirrored) estimate_.cov[j * dim + i] = value;
    }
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

  CsvReader file_;
  NumberReader numbers_{file_};
  TableLayout layout_;
  Content content_;
  Estimate estimate_;
};

}  // namespace

std::unique_ptr<EstimateReader> open_csv(LineReader& lines, Content content) {
  return std::make_unique<CsvEstimates>(lines, content);
}

}  // namespace fusegrad::host
