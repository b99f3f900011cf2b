#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "host/io/reading.hpp"

namespace fusegrad::host {

enum class TableUse : std::uint8_t {
  messages,
  targets,  ///< Or truth
  senders,  ///< Or their poses
};

/// What makes some names the header of one kind of table.
struct HeaderRule {
  /// Returns the column that these names lack to make a header, or else nothing.
  std::function<std::string_view(std::span<const std::string> names)> missing;
  std::string_view expected;   ///< The header in words
  Reading* reading = nullptr;  ///< The renames in this are applied before the header is judged.
  TableUse use = TableUse::senders;
  std::vector<std::string> axes{};  ///< The wanted axes, by name or number. Empty for all.
};

/// Rows of cells under a header, one row at a time. Every reader of a table works on this.
class Table {
 public:
  using Column = std::size_t;

  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;
  virtual ~Table() = default;

  /// Moves to the next row, if there is one.
  virtual bool next() = 0;

  /// The text of a cell in the current row, valid until `next`.
  [[nodiscard]] virtual std::string_view cell(std::size_t column) const = 0;
  [[nodiscard]] virtual bool is_empty(std::size_t column) const { return cell(column).empty(); }
  /// The value of a cell that is stored as a number, and so needs no parsing.
  [[nodiscard]] virtual std::optional<double> stored_number(std::size_t /*column*/) const { return {}; }
  /// Whether a column is stored as dates, whose numbers are seconds whatever the unit of plain times.
  [[nodiscard]] virtual bool holds_dates(std::size_t /*column*/) const { return false; }
  /// Whether a column is stored so that a cell of it can be text.
  [[nodiscard]] virtual bool may_hold_text(std::size_t /*column*/) const { return true; }

  /// Whether its axes rx, ry and rz come from a quaternion.
  [[nodiscard]] virtual bool had_a_quaternion() const { return false; }
  /// The current row's fix, if the spreads of x, y and z are along that one's own axes.
  [[nodiscard]] virtual const LocalFrame::Place* place_of_spreads() const { return nullptr; }

  /// Empty unless the row as a whole is broken, as by a cell too many or too few.
  [[nodiscard]] virtual std::string row_fault() const { return {}; }

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] char separator() const { return separator_; }
  /// Column names in lower case, with `_` for spaces and hyphens.
  [[nodiscard]] const std::vector<std::string>& header() const { return header_; }
  /// Where the current row starts, counted from 1. Before the first `next`, it is the header's line.
  [[nodiscard]] std::size_t line() const { return line_; }

 protected:
  explicit Table(std::string name) : name_(std::move(name)) {}

  std::string name_;
  char separator_ = ',';
  std::vector<std::string> header_;
  std::size_t line_ = 0;
};

}  // namespace fusegrad::host
