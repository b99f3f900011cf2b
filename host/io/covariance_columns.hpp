/// The ways in which a table can spell a covariance.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "host/io/header.hpp"

namespace fusegrad::host {

/// A column of a covariance. Entries that no column gives are 0.
struct CovarianceEntry {
  enum class Form : std::uint8_t { plain, deviation, correlation };
  Header::Column column;
  std::size_t i;
  std::size_t j;
  Form form = Form::plain;
  bool mirrored = false;  ///< Whether it also gives the entry (j, i)
};

/// Whether an axis has a column `cov_NAME_NAME`, `var_NAME` or `std_NAME`, after the prefix.
bool has_spread(const Header& header, std::string_view axis, std::string_view prefix = {});

/// Each axis must have its spread. Two axes may have `cov_A_B` or `corr_A_B`, in either order or both. The
/// entries are in the order of their columns.
std::vector<CovarianceEntry> find_covariance(const Header& header, std::span<const std::string> axes,
                                             std::string_view prefix = {});

/// Fills a d × d matrix from what `read` gives for each entry.
void fill_covariance(std::span<const CovarianceEntry> entries, std::size_t dim, std::vector<double>& cov,
                     const auto& read) {
  cov.assign(dim * dim, 0);
  bool has_correlations = false;
  for (const CovarianceEntry& entry : entries) {
    const double value = read(entry);
    // A negative deviation stays negative, so that the −1 of "no estimate" is still set aside.
    cov[entry.i * dim + entry.j] =
        entry.form == CovarianceEntry::Form::deviation ? value * std::abs(value) : value;
    if (entry.mirrored) cov[entry.j * dim + entry.i] = value;
    has_correlations = has_correlations || entry.form == CovarianceEntry::Form::correlation;
  }
  for (const auto& [column, i, j, form, mirrored] : has_correlations ? entries : entries.first(0)) {
    if (form != CovarianceEntry::Form::correlation) continue;
    const double scale = std::sqrt(std::abs(cov[i * dim + i])) * std::sqrt(std::abs(cov[j * dim + j]));
    cov[i * dim + j] *= std::isinf(scale) ? 0 : scale;
    if (mirrored) cov[j * dim + i] = cov[i * dim + j];
  }
}

/// Of a pose with 3 or 6 numbers.
inline std::vector<std::string> pose_axes(std::size_t size) {
  return size == 6 ? std::vector<std::string>{"x", "y", "z", "roll", "pitch", "yaw"}
                   : std::vector<std::string>{"x", "y", "yaw"};
}

/// The columns of a pose: `pose_0…`, or `pose_x`, `pose_y`, `pose_yaw` and so on, with any covariance.
struct PoseColumns {
  /// They are empty if the table has no pose.
  explicit PoseColumns(const Header& header, const std::string& prefix = "pose_");
  PoseColumns() = default;

  std::vector<Header::Column> mean;
  std::vector<CovarianceEntry> cov;
};

}  // namespace fusegrad::host
