/// The files that describe senders: their calibration, and their platforms' poses. A fault in any row throws
/// `InputError`, since passing over it would leave a sender uncorrected without a word.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "fusegrad/loss_node.hpp"
#include "fusegrad/numbering.hpp"
#include "fusegrad/poses.hpp"
#include "host/io/header.hpp"
#include "host/io/source.hpp"

namespace fusegrad::host {

/// A file of senders. Its columns are matched to axes only once the messages have shown theirs.
class SenderFile {
 public:
  /// A column for the sender and one for any of `parameters` are enough to make such a file.
  /// Any other column that has no use stops the run.
  SenderFile(const Source& source, const std::set<std::string>& parameters, Reading& reading);

  [[nodiscard]] bool has_mounts() const { return has_columns("mount_"); }
  [[nodiscard]] bool has_levers() const { return has_columns("lever_"); }

  /// How many axes its numbered columns show, or 0.
  [[nodiscard]] int stated_dim() const;

  /// 0 for a sender that has none.
  [[nodiscard]] double delay_of(std::string_view sender) const;

  /// Gives `steps` each sender's calibration and model. It also gets the process noise and the motion's
  /// parameters, unless they have those. `dim` axes are kept, and the columns of the others are passed over.
  /// A correction's parameter that has a column gets the default NaN, unless it has one.
  void apply_to(ChannelSteps& steps, const Sensors& sensors, std::size_t dim) const;

  /// In the order of the rows.
  [[nodiscard]] const Numbering& senders() const { return senders_; }

  [[nodiscard]] bool has(std::string_view sender) const { return senders_.find(sender).has_value(); }

  /// Every name in the senders' own models.
  [[nodiscard]] std::set<std::string> names_in_models() const;

 private:
  struct Row;
  using Places = std::vector<std::pair<Header::Column, std::size_t>>;

  /// The position that each column `PREFIX_0…` or `PREFIX_NAME` stands for.
  [[nodiscard]] Places columns_of(const std::string& prefix, std::size_t count,
                                  std::span<const std::string> names,
                                  std::span<const std::string> dropped) const;
  [[nodiscard]] std::vector<double> process_noise() const;
  [[nodiscard]] bool has_columns(std::string_view prefix) const;

  /// What every row has in a column, or NaN if none has anything.
  [[nodiscard]] double common_value(Header::Column column) const;

  /// Returns the model's parameters that have a column in the file. `names` are all the names in the model.
  [[nodiscard]] std::map<std::string, Header::Column> parameters_among(const std::set<std::string>& names,
                                                                       const ChannelSteps& steps) const;
  void check_models(const ChannelSteps& steps, const std::vector<std::string>& kept, std::size_t dim) const;
  void check_columns(const std::set<std::string>& parameters) const;
  /// A row's mount or lever, in radians. It is empty if the file has none.
  [[nodiscard]] std::vector<double> pose_in(const Row& row, const std::string& stem) const;
  [[nodiscard]] std::vector<double> filled(const Row& row, std::size_t size, double neutral,
                                           const Places& columns) const;
  void apply_to_the_motion(ChannelSteps& steps) const;

  struct Row {
    std::size_t line;
    std::string correct;
    std::vector<double> numbers{};  ///< NaN for a cell that is empty, or is no number
    std::vector<bool> is_empty{};
  };

  /// 0 for a cell that is empty or is not there.
  [[nodiscard]] double number_in(const Row& row, const char* name) const;

  /// Throws for a cell that is neither empty nor a number.
  [[nodiscard]] double parameter_in(const Row& row, Header::Column column) const;

  std::string path_;
  Reading::Options units_;
  std::vector<std::string> names_;
  std::unique_ptr<Header> header_;
  Numbering senders_;
  std::vector<Row> rows_;
};

/// Numbers the senders that are new to `senders`. The rows of the sender `*`, or of a file that names none,
/// serve every sender that has no others.
std::shared_ptr<const PoseTable> read_poses(const Source& source, Numbering& senders, Reading& reading);

}  // namespace fusegrad::host
