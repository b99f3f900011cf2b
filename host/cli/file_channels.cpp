#include <map>
#include <memory>

#include "host/cli/batch_flags.hpp"
#include "host/service/config.hpp"

namespace fusegrad::cli {
namespace {

/// For one name and mode: which of the file's entries each neighbour has.
struct Owners {
  std::map<Id, const service::ChannelConfig*, std::less<>> entry_of;

  [[nodiscard]] const service::ChannelConfig* find(std::string_view sender) const {
    auto found = entry_of.find(sender);
    if (found == entry_of.end()) found = entry_of.find(kAnyNeighbor);
    return found != entry_of.end() ? found->second : nullptr;
  }
};

/// Flags that were given outrank the file.
host::Options with_flags_of(const BatchOptions& flags, host::Options own) {
  if (flags.has("keep")) own.job.keep = flags.job.keep;
  if (flags.has("time_unit")) own.time_unit = flags.time_unit;
  if (flags.has("max_gap")) own.max_gap = flags.max_gap;
  for (const char* name : {"keep", "time_unit"}) {
    if (flags.has(name)) own.given.emplace(name);
  }
  own.renames.insert(own.renames.end(), flags.renames.begin(), flags.renames.end());
  own.steps.degrees = own.steps.degrees || flags.steps.degrees;
  own.radians = own.radians || flags.radians;
  if (own.steps.names.empty()) own.steps.names = flags.steps.names;
  if (own.has("motion")) own.at = flags.at;
  own.job.precision = flags.job.precision;
  return own;
}

}  // namespace

std::vector<FileChannel> channels_in(const std::string& config, BatchOptions& options) {
  const auto file = std::make_shared<const service::Config>(service::read_config(config));
  if (!options.has("backend")) options.runtime.backend = file->runtime.backend;
  if (!options.has("threads")) options.runtime.threads = file->runtime.threads;
  if (!options.has("device")) options.runtime.device = file->runtime.device;
  if (!options.has("precision")) options.job.precision = file->node.precision;

  std::map<Channel, std::shared_ptr<Owners>> by_channel;
  std::vector<FileChannel> channels;
  bool has_motion = false;
  for (const service::ChannelConfig& own : file->channels) {
    const auto owners = by_channel.try_emplace(own.channel, std::make_shared<Owners>()).first->second;
    for (const Id& neighbor : own.neighbors) owners->entry_of[neighbor] = &own;
    if (!own.options.has("cost") && !own.options.has("expr")) continue;
    has_motion = has_motion || own.options.has("motion");
    const auto answers = [file, owners, &own](std::string_view sender) {
      return owners->find(sender) == &own;
    };
    const auto joins = [file, owners](std::string_view sender) {
      const service::ChannelConfig* entry = owners->find(sender);
      return entry != nullptr && entry->has_groups;
    };
    channels.push_back({with_flags_of(options, own.options), own.channel, answers,
                        own.has_groups ? FileChannel::Senders(joins) : answers});
  }
  if (channels.empty()) throw std::invalid_argument(config + " has no channel with a cost");
  if (options.has("at") && !has_motion) throw std::invalid_argument("--at needs channels that have a motion");
  return channels;
}

}  // namespace fusegrad::cli
