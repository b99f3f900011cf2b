#pragma once

#include <cmath>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "host/io/target_file.hpp"

namespace fusegrad::cli {

/// A file of true values, on the axes of the results. Those that it lacks are NaN.
class Truth {
 public:
  /// `names` are the results' axes, or empty if they are numbered. Numbered axes of the truth are the
  /// results' first ones.
  Truth(host::TargetRows file, std::span<const std::string> names, std::size_t dim, std::vector<int> angles);

  [[nodiscard]] bool has_times() const { return !file_.rows.empty() && !std::isnan(file_.rows.front().time); }
  [[nodiscard]] const host::TargetRows& file() const { return file_; }
  [[nodiscard]] std::vector<Id> objects() const;
  [[nodiscard]] bool has_axis(std::size_t axis) const { return source_[axis] >= 0; }

  void append(const host::TargetRows::Row& row, std::vector<double>& to) const;

  /// That of the object, or else of `*`, interpolated if there are times. Appends nothing, and returns false,
  /// if there is none.
  bool append(const Id& object, double time, std::vector<double>& to) const;

  /// Throws `InputError` if an object has two rows, and no times tell them apart.
  void check_ids() const;

 private:
  host::TargetRows file_;
  std::vector<int> angles_;
  std::vector<int> source_;  ///< For each of the results' axes, the file's, or −1
  std::map<Id, std::vector<const host::TargetRows::Row*>> rows_of_;  ///< In order of time
};

}  // namespace fusegrad::cli
