/// The columns that a table has only by implication: x, y and z from a fix, an orientation from a quaternion,
/// spreads from `std`, and the usual names for those of a TUM or EuRoC trajectory. Every reader sees them as
/// if they were in the file.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fusegrad/rotations.hpp"
#include "host/io/header.hpp"
#include "host/io/table.hpp"

namespace fusegrad::host {

inline constexpr std::array<std::string_view, 8> kTumColumns{"timestamp", "tx", "ty", "tz",
                                                             "qx",        "qy", "qz", "qw"};

class DerivedColumns {
 public:
  using Column = Header::Column;

  DerivedColumns(std::span<const std::string> given, const HeaderRule& rule);

  /// The table's own columns keep their places, and have no name once they are used up. The others follow.
  std::vector<std::string> names;
  std::string fault;  ///< Why the header is not to be read, if it is not

  // Each of these fills the columns from `first` on.

  struct Quaternion {
    std::array<Column, 4> parts;
    Rotation::Form form;
    Column first;
  };

  struct Fix {
    Column latitude;
    Column longitude;
    std::optional<Column> altitude;
    std::optional<Column> accuracy;  ///< If there is one, it gives two spreads after the position.
    Column first;
    bool has_local_spreads = true;  ///< Whether they are along the fix's own east, north and up
  };

  struct Spread {
    Column axis;  ///< Where that is empty, so is the spread.
    double value;
    Column first;
  };

  struct Stamp {
    Column nanoseconds;
    Column first;
  };

  std::vector<Quaternion> quaternions;
  std::optional<Fix> fix;
  std::vector<Spread> spreads;
  std::optional<Stamp> stamp;

 private:
  [[nodiscard]] std::optional<Column> find(std::string_view name) const;
  [[nodiscard]] bool has_spread_of(std::string_view axis, std::string_view prefix = {}) const;
  [[nodiscard]] bool wants(std::string_view axis) const;
  /// Takes the name off the first of these columns that is there.
  std::optional<Column> use_up(std::initializer_list<std::string> spellings);
  Column add(std::initializer_list<std::string> more);

  void name_trajectory();
  void derive_orientation(const std::string& prefix);
  void derive_position();
  bool rename_local_spreads();
  void derive_spreads();

  const HeaderRule& rule_;
};

/// Returns the table as it is, if nothing follows from its columns. Throws `InputError` for a header's fault.
std::unique_ptr<Table> with_derived_columns(std::unique_ptr<Table> table, const HeaderRule& rule);

/// Adapts a rule to names that have yet to get their derived columns.
HeaderRule before_derivation(const HeaderRule& rule);

}  // namespace fusegrad::host
