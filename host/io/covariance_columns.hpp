/// The ways in which a table can spell a covariance.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "fusegrad/messages.hpp"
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

/// Fills `rows` matrices of d × d. For each entry, `read` gives an array with its value in each row.
void fill_covariances(std::span<const CovarianceEntry> entries, std::size_t dim, std::size_t rows,
                      std::vector<double>& covs, const auto& read) {
  covs.assign(rows * dim * dim, 0);
  bool has_correlations = false;
  for (const CovarianceEntry& entry : entries) {
    const auto [column, i, j, form, mirrored] = entry;
    const auto values = read(entry);
    for (std::size_t row = 0; row < rows; ++row) {
      double* cov = &covs[row * dim * dim];
      // A negative deviation stays negative, so that the −1 of "no estimate" is still set aside.
      cov[i * dim + j] =
          form == CovarianceEntry::Form::deviation ? values[row] * std::abs(values[row]) : values[row];
      if (mirrored) cov[j * dim + i] = values[row];
    }
    has_correlations = has_correlations || form == CovarianceEntry::Form::correlation;
  }
  for (const auto& [column, i, j, form, mirrored] : has_correlations ? entries : entries.first(0)) {
    for (std::size_t row = 0; row < rows && form == CovarianceEntry::Form::correlation; ++row) {
      double* cov = &covs[row * dim * dim];
      const double scale = std::sqrt(std::abs(cov[i * dim + i])) * std::sqrt(std::abs(cov[j * dim + j]));
      cov[i * dim + j] *= std::isinf(scale) ? 0 : scale;
      if (mirrored) cov[j * dim + i] = cov[i * dim + j];
    }
  }
}

/// Fills one matrix from the number that `read` gives for each entry.
void fill_covariance(std::span<const CovarianceEntry> entries, std::size_t dim, std::vector<double>& cov,
                     const auto& read) {
  fill_covariances(entries, dim, 1, cov,
                   [&](const CovarianceEntry& entry) { return std::array<double, 1>{read(entry)}; });
}

/// Returns the axes of a pose with 3 or 6 numbers.
inline std::vector<std::string> pose_axes(std::size_t size) {
  return size == 6 ? std::vector<std::string>{"x", "y", "z", "roll", "pitch", "yaw"}
                   : std::vector<std::string>{"x", "y", "yaw"};
}

/// The columns of a pose: `pose_0…`, or `pose_x`, `pose_y`, `pose_yaw` and so on, with any covariance.
struct PoseColumns {
  /// The columns are empty if the table has no pose.
  explicit PoseColumns(const Header& header, const std::string& prefix = "pose_");
  PoseColumns() = default;

  /// Gives a pose that was read from these columns the form of roll, pitch and yaw.
  void give_angles(Estimate& pose, bool in_degrees) const;

  bool is_vector = false;  ///< Whether they have rx, ry and rz instead
  std::vector<Header::Column> mean;
  std::vector<CovarianceEntry> cov;
};

}  // namespace fusegrad::host
