#pragma once

#include <cstddef>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace fusegrad::host {

/// The rows of a CSV file under its header. The header is the first line that names `mean_0` and `object` or
/// `sender`, and it shows the separator. Lines above it, blank rows and repeats of the header are passed
/// over.
class CsvReader {
 public:
  static constexpr std::size_t kLongestRow = std::size_t{16} << 20;  // Twice what the largest d needs
  static constexpr std::size_t kMostLinesAboveHeader = 1000;

  /// "-" is standard input.
  explicit CsvReader(const std::string& path);
  ~CsvReader();

  /// Moves to the next row, if there is one.
  bool next();

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] char separator() const { return separator_; }

  /// Column names in lower case, with `_` for spaces and hyphens.
  [[nodiscard]] const std::vector<std::string>& header() const { return header_; }

  /// The current row, valid until `next`.
  [[nodiscard]] const std::vector<std::string_view>& cells() const { return cells_; }

  /// Where the current row starts, counted from 1. Before the first `next`, the header's line.
  [[nodiscard]] std::size_t line() const { return row_line_; }

 private:
  class Splitter;

  bool read_line();
  bool read_row();
  void find_header();
  [[nodiscard]] bool row_repeats_header() const;

  std::string name_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  std::unique_ptr<Splitter> splitter_;
  char separator_ = ',';
  std::string text_;
  std::size_t lines_read_ = 0;
  std::size_t row_line_ = 0;
  std::vector<std::string> header_;
  std::vector<std::string_view> cells_;
};

}  // namespace fusegrad::host
