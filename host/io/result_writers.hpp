/// The tables of results, as CSV or JSON Lines.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "host/io/csv_writer.hpp"
#include "host/io/mean_columns.hpp"
#include "host/pipeline/results.hpp"

namespace fusegrad::host {

enum class Format : std::uint8_t { csv, jsonl };

struct TableStyle {
  Format format = Format::csv;
  Precision precision = Precision::f64;
  int columns_dim = 0;               ///< The d of a CSV header. A row of a smaller d leaves cells empty.
  std::vector<std::string> names{};  ///< The axes' names. Without any, the axes are numbered.
  bool has_time = false;             ///< Whether gradients have the time of their group
  bool has_grad_time = false;
  MeanColumns means{};  ///< For estimates

  [[nodiscard]] bool has_room_for(int dim) const { return format != Format::csv || dim <= columns_dim; }
};

class GradientWriter {
 public:
  GradientWriter(TextSink sink, TableStyle style) : sink_(std::move(sink)), style_(std::move(style)) {}

  void write_header();
  /// The message's time is that of its group.
  void write(const InfoView& message, const Channel& channel, const ResultView& result);

 private:
  TextSink sink_;
  TableStyle style_;
  CsvWriter table_{sink_};
  std::string line_;
};

/// Rows of some labels and then, unless the style's d is 0, an estimate.
class EstimateWriter {
 public:
  struct Number {
    double value;
  };

  /// An id, a count, a time, or another number. The last two are left empty if they are NaN.
  using Cell = std::variant<std::string_view, std::uint64_t, double, Number>;

  EstimateWriter(TextSink sink, TableStyle style, std::vector<std::string_view> labels,
                 std::string_view json_type = "info")
      : sink_(std::move(sink)), style_(std::move(style)), labels_(std::move(labels)), json_type_(json_type) {}

  void write_header();

  /// Any values beyond the table's labels are passed over.
  void write(const std::vector<Cell>& values, EstimateView estimate = {});

 private:
  void write_json(std::span<const Cell> labels, EstimateView estimate, std::span<const double> means);

  TextSink sink_;
  TableStyle style_;
  std::vector<std::string_view> labels_;
  std::string_view json_type_;
  CsvWriter table_{sink_};
  std::string line_;
};

}  // namespace fusegrad::host
