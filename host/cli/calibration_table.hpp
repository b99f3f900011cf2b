#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fusegrad/calibrate.hpp"
#include "fusegrad/numbering.hpp"
#include "host/storage/output_file.hpp"

namespace fusegrad::cli {

/// A calibration as a file of senders. It has what was learnt, and whatever else differs from no calibration.
class CalibrationTable {
 public:
  /// `axes` are the names of the columns of bias and scale, or empty for numbers. The arguments must outlive
  /// it.
  CalibrationTable(const Calibration& found, const Operation& settings, std::span<const std::string> learnt,
                   std::span<const std::string> axes);

  void write(const host::TextSink& sink, const Numbering& ids, std::span<const Index> senders) const;

  /// As in "bias_x, bias_y of robot1, robot2; process_noise". Empty if the data determines everything.
  [[nodiscard]] std::string undetermined(const Numbering& ids, std::span<const Index> senders) const;

 private:
  struct Column {
    std::string name;
    const CalibratedInput* input;
    std::size_t position;
    std::size_t stride;  ///< 0 if the senders share it
    bool is_learnt;

    [[nodiscard]] std::size_t of(Index sender) const { return sender * stride + position; }
  };

  /// `neutral` is the value that needs no column, if there is one.
  void add(const std::string& input, std::span<const std::string> names, const std::string& word,
           std::optional<double> neutral);

  const Calibration& found_;
  const std::vector<std::string>& models_;
  std::span<const std::string> learnt_;
  std::vector<Column> columns_;
};

}  // namespace fusegrad::cli
