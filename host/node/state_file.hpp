#pragma once

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "host/node/channel_tracker.hpp"
#include "host/node/group_memory.hpp"
#include "host/storage/archive.hpp"

namespace fusegrad::host {

/// A node's tracks and remembered groups on the disk: a snapshot, and then each later step's messages. A step
/// is in the file before its replies go out. Once the steps outweigh the snapshot, a new file takes its
/// place.
class StateFile {
 public:
  using Trackers = std::vector<std::shared_ptr<ChannelTracker>>;

  /// Gives the trackers and the memory what the file has, if there is one. Throws `std::runtime_error`, with
  /// the path and the cause, and then leaves the file as it is.
  StateFile(std::filesystem::path path, const Trackers& trackers, GroupMemory& memory);

  /// After the trackers have run on their rows of these messages
  void add_step(const Trackers& trackers, const MessageBatch& messages);

 private:
  void read_snapshot(ArchiveReader in, const Trackers& trackers);
  void read_step(ArchiveReader in);
  void write_snapshot(const Trackers& trackers);

  std::filesystem::path path_;
  GroupMemory& memory_;
  Trackers saved_;  ///< In the snapshot's order
  std::ofstream file_;
  std::size_t room_ = 0;  ///< The bytes of steps that may yet follow this snapshot
};

}  // namespace fusegrad::host
