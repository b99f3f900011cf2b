/// Which columns of a table hold what.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host/io/estimate_reader.hpp"

namespace fusegrad::host {

class CsvReader;

/// How many of these names mean something to fusegrad.
std::size_t count_known_columns(std::span<const std::string> names);

/// A header has `mean_0` and `object` or `sender`, or else ROS fields. Empty if these names make one.
std::string_view missing_from_header(std::span<const std::string> names);

struct TableLayout {
  using Column = std::size_t;

  /// A column of the covariance. Entries that no column gives are 0.
  struct Entry {
    enum class Form : std::uint8_t { plain, mirrored, deviation };
    Column column;
    std::size_t i;
    std::size_t j;
    Form form = Form::plain;
  };

  /// Throws `InputError` for a column that is missing or repeated.
  TableLayout(const CsvReader& file, Content content);

  [[nodiscard]] std::size_t dim() const { return mean.size() + (quaternion ? 3 : 0); }

  std::array<std::optional<Column>, wire::kKeyNames.size()> labels;  ///< By `Key`
  std::vector<Column> mean;
  /// x, y, z and w of a ROS pose. Its roll, pitch and yaw follow `mean`.
  std::optional<std::array<Column, 4>> quaternion;
  std::vector<Entry> cov;
};

}  // namespace fusegrad::host
