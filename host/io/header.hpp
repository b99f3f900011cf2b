#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace fusegrad::host {

/// A column's name as it is compared: in lower case, with `_` for spaces and hyphens.
std::string column_name(std::string_view cell);

/// Whether a column says whose a row is, what it is about, or when.
bool is_label(std::string_view name);

/// As `mean_3` and `cov_0_1` are.
bool is_indexed(std::string_view name, std::string_view prefix);

/// Returns the positions of axes that are given by name or by number. Throws `std::invalid_argument`, which
/// names the setting.
std::vector<int> axis_positions(std::string_view setting, std::span<const std::string> words,
                                const std::vector<std::string>& names);

/// The first few of some names, for a message.
std::string listed_columns(std::span<const std::string> names);

/// The columns of a table, by name. Each fault throws `InputError`.
class Header {
 public:
  using Column = std::size_t;

  /// The names must outlive it.
  Header(std::span<const std::string> names, std::string file = {}, std::size_t line = 0);

  [[nodiscard]] std::span<const std::string> names() const { return names_; }
  [[nodiscard]] bool has(std::string_view name) const { return columns_.contains(name); }
  [[nodiscard]] std::optional<Column> find(std::string_view name) const;
  [[nodiscard]] Column require(std::string_view name) const;

  /// The columns named by `prefix` and indices.
  [[nodiscard]] std::size_t count(std::string_view prefix) const;

  /// With the file and the line in front.
  [[nodiscard]] std::string located(std::string_view text) const;
  [[noreturn]] void refuse(std::string_view cause) const;

 private:
  std::span<const std::string> names_;
  std::string file_;
  std::size_t line_;
  std::multimap<std::string_view, Column> columns_;
};

}  // namespace fusegrad::host
