/// What --associate does to a command's rows.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "host/batch/unlabelled.hpp"
#include "host/cli/meetings.hpp"
#include "host/io/target_file.hpp"

namespace fusegrad::cli {

/// The same rows, in the groups that association finds within each group of `scenes`.
Meeting associated(BatchJob& job, const host::MessageTable& messages, const Meeting& scenes);

/// A file of targets whose ids mean nothing to the senders. If it has the target `*`, everything gets that
/// one.
class UnlabelledTargets {
 public:
  UnlabelledTargets(BatchJob& job, const std::string& path);

  /// For each row. A target gets at most one of each sender's in a scene.
  [[nodiscard]] std::vector<host::Target> of_rows(const host::MessageTable& messages) const;

  /// For each group, by its fusion.
  [[nodiscard]] std::vector<host::Target> of_groups(const host::MessageTable& messages,
                                                    const Meeting& meeting,
                                                    const host::GroupBatches& fused) const;

 private:
  [[nodiscard]] std::size_t dim() const;
  [[nodiscard]] host::TargetSet target_set(host::Numbering& scenes) const;

  BatchJob& job_;
  host::TargetRows file_;
  const Estimate* for_all_ = nullptr;
};

}  // namespace fusegrad::cli
