/// The files that describe senders: their calibration, and their platforms' poses. A fault in any row throws
/// `InputError`, since passing over it would leave a sender uncorrected without a word.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fusegrad/poses.hpp"
#include "host/batch/numbering.hpp"
#include "host/batch/steps.hpp"
#include "host/io/header.hpp"

namespace fusegrad::host {

/// A file of senders. Its columns are matched to axes only once the messages have shown theirs.
class SenderFile {
 public:
  explicit SenderFile(const std::string& path);

  /// 0 for a sender that has none.
  [[nodiscard]] double delay_of(std::string_view sender) const;

  /// Gives the steps each sender's calibration, and the process noise unless they have one. `dropped` names
  /// the axes that are not kept, whose columns are passed over.
  void apply_to(Steps& steps, std::span<const std::string> kept, std::span<const std::string> dropped) const;

 private:
  /// The position that each column `PREFIX_0…` or `PREFIX_NAME` stands for.
  [[nodiscard]] std::vector<std::pair<Header::Column, std::size_t>> columns_of(
      const std::string& prefix, std::size_t count, std::span<const std::string> names,
      std::span<const std::string> dropped) const;
  [[nodiscard]] std::vector<double> process_noise() const;

  std::vector<std::string> names_;
  std::unique_ptr<Header> header_;
  Numbering senders_;
  std::vector<std::vector<double>> rows_;  ///< NaN for a cell that is empty, or is not read
};

/// Numbers the senders that are new to `senders`.
std::shared_ptr<const PoseTable> read_poses(const std::string& path, Numbering& senders);

}  // namespace fusegrad::host
