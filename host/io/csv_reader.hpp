#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "host/io/line_reader.hpp"
#include "host/io/table.hpp"

namespace fusegrad::host {

/// The rows of a CSV file under its header. The header is the first line that has the columns which make one,
/// and it shows the separator. Lines above it, blank rows, comments and repeats of it are passed over.
/// Only a trajectory may be separated by spaces.
class CsvReader final : public Table {
 public:
  static constexpr std::string_view kSeparators = ",;\t|";
  static constexpr std::size_t kMostCells = std::size_t{1} << 19;  // Twice what the largest d needs
  static constexpr std::size_t kMostLinesAboveHeader = 1000;

  /// Looks for the header from the current line on.
  CsvReader(LineReader& lines, HeaderRule rule);
  ~CsvReader() override;

  bool next() override;

  /// A cell past the row's end is empty.
  [[nodiscard]] std::string_view cell(std::size_t column) const override {
    return column < cells_.size() ? cells_[column] : std::string_view();
  }
  [[nodiscard]] bool is_empty(std::size_t column) const override { return cell(column).empty(); }
  [[nodiscard]] std::string row_fault() const override;

 private:
  class Splitter;

  /// The line that came closest to being a header.
  struct NearMiss {
    std::size_t known = 1;  ///< Columns. One alone may be a word of a title.
    std::size_t line = 0;
    std::string_view missing{};
    std::vector<std::string> names{};  ///< That line's cells, or else the first widest line's
    std::string_view advice{};         ///< If the file is of a kind that is known, and not read
  };

  void find_header();
  [[noreturn]] void refuse_header(const NearMiss& closest) const;
  bool take_header(NearMiss& closest);
  bool take_header_with(char separator, NearMiss& closest);
  [[nodiscard]] std::vector<std::string> implied_header(char separator, NearMiss& closest) const;
  void rename(std::vector<std::string>& names) const;
  bool split_line();
  bool read_row();
  [[nodiscard]] std::vector<std::string> cells_as_names() const;
  [[nodiscard]] bool row_is_blank() const;
  [[nodiscard]] bool row_repeats_header() const;

  LineReader& lines_;
  HeaderRule rule_;
  std::unique_ptr<Splitter> splitter_;
  bool line_waiting_ = false;  ///< Whether the search for the header has read the first row's line
  bool commented_out_ = false;
  std::vector<std::string_view> cells_;
};

}  // namespace fusegrad::host
