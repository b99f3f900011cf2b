/// The tables of results, as CSV or JSON Lines.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "host/batch/estimate_view.hpp"
#include "host/io/csv_writer.hpp"

namespace fusegrad::host {

enum class Format : std::uint8_t { csv, jsonl };

struct TableStyle {
  Format format = Format::csv;
  Precision precision = Precision::f64;
  int columns_dim = 0;  ///< The d of a CSV header. A row of a smaller d leaves cells empty.

  [[nodiscard]] bool has_room_for(int dim) const { return format != Format::csv || dim <= columns_dim; }
};

/// The message that a row of gradients answers.
struct Answered {
  std::string_view sender;
  std::string_view object;
  std::uint64_t counter = 0;
  std::uint64_t epoch = 0;
};

class GradientWriter {
 public:
  GradientWriter(TextSink sink, const TableStyle& style) : sink_(std::move(sink)), style_(style) {}

  void write_header();
  void write(const Answered& message, const Channel& channel, const GradientView& result);

 private:
  TextSink sink_;
  TableStyle style_;
  CsvWriter table_{sink_};
  std::string line_;
};

class FusedWriter {
 public:
  /// `key` is "object" or "sender".
  FusedWriter(TextSink sink, const TableStyle& style, std::string_view key);

  void write(std::string_view id, std::uint64_t count, EstimateView fused);

 private:
  TextSink sink_;
  TableStyle style_;
  std::string key_;
  CsvWriter table_{sink_};
  std::string line_;
};

}  // namespace fusegrad::host
