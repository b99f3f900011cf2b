/// Which columns of a table hold what.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host/io/covariance_columns.hpp"
#include "host/io/estimate_reader.hpp"

namespace fusegrad::host {

/// How many of these names mean something to fusegrad.
std::size_t count_known_columns(std::span<const std::string> names);

/// A header has `mean_0`, a named axis or a ROS pose. Empty if these names make one.
std::string_view missing_from_header(std::span<const std::string> names, const Content& content);

struct TableLayout {
  using Column = Header::Column;

  /// Throws `InputError` for a column that is missing or repeated.
  TableLayout(const Header& header, const Content& content);

  [[nodiscard]] std::size_t dim() const { return mean.size(); }

  std::array<std::optional<Column>, wire::kKeyNames.size()> labels;  ///< By `Key`
  FileAxes axes;
  std::vector<Column> mean;
  std::vector<CovarianceEntry> cov;
  PoseColumns pose;
  /// The columns that have a heading and are not read. Another spelling of a spread that is read is none.
  std::vector<Column> unread;
};

}  // namespace fusegrad::host
