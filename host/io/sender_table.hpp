#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "host/io/cells.hpp"
#include "host/io/header.hpp"
#include "host/io/source.hpp"

namespace fusegrad::host {

/// A table about senders, from any source. Any cell that is read must be valid, or it throws
/// `InputError`.
class SenderTable {
 public:
  SenderTable(const Source& source, const HeaderRule& rule);

  [[nodiscard]] const Header& header() const { return *header_; }
  [[nodiscard]] const std::string& name() const { return input_.name(); }
  [[nodiscard]] std::size_t line() const { return line_; }

  bool next();

  [[nodiscard]] std::string_view cell(Header::Column column) const { return table_->cell(column); }
  [[nodiscard]] bool is_empty(Header::Column column) const { return table_->is_empty(column); }
  [[nodiscard]] std::string_view id(Header::Column column) const;
  double number(Header::Column column);
  /// In seconds. Stops at a plain number that is too large for those, unless the unit is given.
  double time(Header::Column column, const Reading& reading);
  /// The text in a cell, or nothing if it has a number.
  [[nodiscard]] std::string_view text(Header::Column column) const;

  /// For a column that may be only a remark. NaN if it is no number.
  double number_if_any(Header::Column column);

  [[noreturn]] void refuse(std::string_view cause) const;

  /// For a ROS export, whose rows another reader then takes over. Null for any other table.
  std::unique_ptr<Table> release_ros_export();

 private:
  Input input_;
  std::unique_ptr<Table> table_;
  std::unique_ptr<NumberReader> numbers_;
  bool is_json_;
  std::vector<std::string> names_;
  std::unique_ptr<Header> header_;
  std::size_t line_ = 0;
};

}  // namespace fusegrad::host
