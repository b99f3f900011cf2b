/// What the text in a cell means.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "host/io/table.hpp"

namespace fusegrad::host {

/// Reads the numbers of one file, which has decimal points or decimal commas but not both.
///
/// `1,234` could also be a thousand and more. It is read as a decimal, and if the file turns out not to
/// support that, the whole file is refused: by then other rows may have been misread.
class NumberReader {
 public:
  explicit NumberReader(const Table& file) : file_(file) {}

  std::optional<double> read(std::string_view cell);

  /// Reads a cell of the table's current row.
  std::optional<double> read(const auto& table, std::size_t column) {
    if (const auto stored = table.stored_number(column)) return stored;
    return read(table.cell(column));
  }

  /// Call after the last row.
  void finish() const;

 private:
  bool accept_mark(char mark, std::string_view number);
  [[noreturn]] void refuse_doubtful() const;

  const Table& file_;
  char mark_ = '\0';
  bool proven_ = false;
  std::string doubtful_;
  std::size_t doubtful_line_ = 0;
  std::string with_point_;
};

inline std::string_view trimmed(std::string_view cell) {
  while (cell.starts_with(' ') || cell.starts_with('\t')) cell.remove_prefix(1);
  while (cell.ends_with(' ') || cell.ends_with('\t')) cell.remove_suffix(1);
  return cell;
}

/// A counter or an epoch: a whole number from 0 to 2⁶⁴ − 1, which may be written `7.0`.
std::optional<std::uint64_t> read_count(std::string_view cell);

/// Whether a cell has something in it that is no number, with either decimal mark.
bool is_text(std::string_view cell);

/// Returns a scene's id without the zeros that end a decimal, so that `1`, `1.0` and `1,00` are one scene.
std::string_view read_scene(std::string_view id);

/// Whether an id needs an apostrophe before it, so that a spreadsheet does not run it as a formula.
bool needs_apostrophe(std::string_view id);

/// The id in a cell, without that apostrophe.
std::string_view read_id(std::string_view cell);

/// The seconds since 1970 of an ISO 8601 date, or date and time, as in `2024-03-01T09:30:00.25+01:00`. A
/// space may stand for the `T`. With no zone, it is UTC.
std::optional<double> read_iso_time(std::string_view text);

}  // namespace fusegrad::host
