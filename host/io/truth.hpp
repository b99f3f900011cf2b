#pragma once

#include <cmath>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fusegrad/numbering.hpp"
#include "fusegrad/poses.hpp"
#include "host/io/target_file.hpp"

namespace fusegrad::host {

/// A file of true values, on the axes of the results. Those that it lacks are NaN.
class Truth {
 public:
  /// `names` are the results' axes, or empty if they are numbered. Numbered axes of the truth are the
  /// results' first ones.
  Truth(TargetRows file, std::span<const std::string> names, std::size_t dim, std::vector<int> angles,
        std::optional<double> max_gap);

  [[nodiscard]] bool has_times() const { return !file_.rows.empty() && !std::isnan(file_.rows.front().time); }
  [[nodiscard]] const TargetRows& file() const { return file_; }

  /// The times from `first` to `last`, in which an object's truth has no hole.
  struct Stretch {
    const Id* object;
    double first;
    double last;
  };

  [[nodiscard]] std::vector<Stretch> stretches() const;
  [[nodiscard]] bool has_axis(std::size_t axis) const { return source_[axis] >= 0; }

  void append(const TargetRows::Row& row, std::vector<double>& to) const;

  /// Appends the truth of the object, or else of `*`, interpolated if there are times. Appends nothing, and
  /// returns false, if there is none, as in a hole.
  bool append(const Id& object, double time, std::vector<double>& to) const;

  /// Throws `InputError` if an object has two rows that differ, and no times tell them apart. Rows of one
  /// time may differ as little as those of successive times do.
  void check_ids() const;

  /// For a truth that has times and every axis. An object that has no number there is left out, and `*`
  /// serves those that have no rows.
  [[nodiscard]] std::shared_ptr<const PoseTable> table(const StateSpace& space,
                                                       const Numbering& objects) const;

 private:
  struct History {
    std::vector<const TargetRows::Row*> rows;  ///< In order of time
    double max_gap = 0;

    /// Whether nothing is known between this row and the one before.
    [[nodiscard]] bool follows_hole(std::size_t row) const {
      return rows[row]->time - rows[row - 1]->time > max_gap &&
             rows[row]->estimate.mean != rows[row - 1]->estimate.mean;
    }
  };

  [[nodiscard]] std::vector<double> change_between(const TargetRows::Row& from,
                                                   const TargetRows::Row& to) const;

  TargetRows file_;
  std::vector<int> angles_;
  std::optional<Orientation> orientation_;  ///< Among the results' axes, if the truth has it whole
  std::optional<double> max_gap_;
  std::vector<int> source_;  ///< For each of the results' axes, the file's, or −1
  std::map<Id, History> histories_;
};

}  // namespace fusegrad::host
