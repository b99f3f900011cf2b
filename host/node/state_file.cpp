#include "host/node/state_file.hpp"

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace fusegrad::host {
namespace {

using std::chrono::nanoseconds;

constexpr FileKind kStateFile{"FGSTATES", 1, "a node's state file"};

void each_field_of(auto& archive, auto& message) {
  archive(message.sender, message.object, message.counter, message.epoch, message.time, message.estimate.mean,
          message.estimate.cov, message.pose.mean, message.pose.cov, message.names);
}

/// The steady clock starts afresh with the machine, so the file goes by the calendar.
std::int64_t calendar_time() {
  return nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

void write_entries(ArchiveWriter& out, const GroupMemory& memory, const GroupMemory::Listing& listing) {
  out(calendar_time(), std::uint64_t{listing.size()});
  for (const auto& [channel, entries] : listing) {
    out(channel.name, channel.mode, std::uint64_t{entries.size()});
    for (const GroupMemory::Entry* entry : entries) {
      out(nanoseconds(memory.now() - entry->heard).count(), entry->max_age.count(), entry->keep);
      each_field_of(out, entry->message);
    }
  }
}

void read_entries(ArchiveReader& in, GroupMemory& memory) {
  const auto read_time = [&] { return std::clamp<std::int64_t>(in.get<std::int64_t>(), 0, INT64_MAX / 2); };
  const nanoseconds since(std::max<std::int64_t>(calendar_time() - read_time(), 0));
  InfoMessage message;
  for (auto channels = in.get<std::uint64_t>(); channels > 0; --channels) {
    const Channel channel{in.get<std::string>(), in.get<Mode>()};
    for (auto count = in.get<std::uint64_t>(); count > 0; --count) {
      const nanoseconds age = since + nanoseconds(read_time());
      const nanoseconds max_age(read_time());
      const auto keep = in.get<Keep>();
      each_field_of(in, message);
      if (age <= max_age) memory.remember(channel, InfoView::of(message), keep, max_age, age);
    }
  }
}

}  // namespace

StateFile::StateFile(std::filesystem::path path, const Trackers& trackers, GroupMemory& memory)
    : path_(std::move(path)), memory_(memory) {
  const auto read = [&](std::string_view bytes) {
    kStateFile.check(bytes);
    const std::optional<std::string_view> snapshot = take_record(bytes);
    if (!snapshot) throw UnusableFile("it is damaged: it ends too soon");
    read_snapshot({*snapshot}, trackers);
    // A step that was cut short got no replies.
    while (const std::optional<std::string_view> step = take_record(bytes)) read_step({*step});
  };
  if (std::filesystem::exists(path_)) with_file(path_, read);
  write_snapshot(trackers);
}

void StateFile::read_snapshot(ArchiveReader in, const Trackers& trackers) {
  for (auto count = in.get<std::uint64_t>(); count > 0; --count) {
    const Channel channel{in.get<std::string>(), in.get<Mode>()};
    const auto bytes = in.get<std::string>();
    std::string cause = "it was made under other settings: no channel of that name holds a tracker now";
    const auto takes_it = [&](const std::shared_ptr<ChannelTracker>& own) {
      if (own->channel != channel || std::ranges::count(saved_, own) > 0) return false;
      try {
        own->tracker.restore_bytes(bytes);
        return true;
      } catch (const UnusableFile& fault) {
        cause = fault.what();
        return false;
      }
    };
    const auto found = std::ranges::find_if(trackers, takes_it);
    if (found == trackers.end())
      throw UnusableFile("channel '" + channel.name + "': " + cause + "; move the file away to start afresh");
    saved_.push_back(*found);
  }
  read_entries(in, memory_);
}

void StateFile::read_step(ArchiveReader in) {
  InfoMessage message;
  for (const auto& own : saved_) {
    MessageBatch messages;
    for (auto count = in.get<std::uint64_t>(); count > 0; --count) {
      each_field_of(in, message);
      messages.add(InfoView::of(message));
    }
    if (messages.size() > 0) own->replay(messages);
  }
  read_entries(in, memory_);
}

void StateFile::write_snapshot(const Trackers& trackers) {
  constexpr std::size_t kLeastRoom = std::size_t{4} << 20;
  ArchiveWriter out;
  out(std::uint64_t{trackers.size()});
  for (const auto& own : trackers) out(own->channel.name, own->channel.mode, own->tracker.to_bytes());
  write_entries(out, memory_, memory_.everything());
  std::string bytes = kStateFile.header();
  append_record(bytes, out.bytes);
  room_ = 0;
  replace_file(path_, bytes);
  file_ = std::ofstream(path_, std::ios::binary | std::ios::app);
  saved_ = trackers;
  room_ = std::max(bytes.size(), kLeastRoom);
}

void StateFile::add_step(const Trackers& trackers, const MessageBatch& messages) {
  if (trackers != saved_ || std::ranges::any_of(trackers, &ChannelTracker::was_cleared))
    return write_snapshot(trackers);
  const auto is_idle = [](const auto& own) { return own->rows().empty(); };
  if (std::ranges::all_of(trackers, is_idle) && memory_.arrivals().empty()) return;
  ArchiveWriter out;
  InfoMessage message;
  for (const auto& own : trackers) {
    out(std::uint64_t{own->rows().size()});
    for (const Index row : own->rows()) {
      messages[row].copy_to(message);
      each_field_of(out, message);
    }
  }
  write_entries(out, memory_, memory_.arrivals());
  if (out.bytes.size() > room_) return write_snapshot(trackers);
  std::string record;
  append_record(record, out.bytes);
  room_ -= out.bytes.size();
  if (file_.write(record.data(), std::ssize(record)).flush()) return;
  room_ = 0;  // Nothing may follow a step that was cut short.
  throw std::system_error(errno, std::generic_category(), "cannot write " + path_.string());
}

}  // namespace fusegrad::host
