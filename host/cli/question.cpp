#include "host/cli/question.hpp"

#include <map>

#include "host/node/neighbors.hpp"

namespace fusegrad::cli {
namespace {

/// For one name and mode: which of the file's entries each neighbour has.
struct Owners {
  std::map<Id, std::size_t, std::less<>> entry_of;
  std::vector<bool> grouped;

  [[nodiscard]] std::optional<std::size_t> find(const Id& sender) const {
    auto found = entry_of.find(sender);
    if (found == entry_of.end()) found = entry_of.find(kAnyNeighbor);
    return found != entry_of.end() ? std::optional(found->second) : std::nullopt;
  }
};

}  // namespace

std::vector<Question> questions_in(const service::Config& config) {
  const auto targets = service::read_all_targets(config);
  std::map<Channel, std::shared_ptr<Owners>> by_channel;
  std::vector<Question> questions;
  for (std::size_t k = 0; k < config.channels.size(); ++k) {
    const Channel& channel = config.channels[k].channel;
    const ChannelCost& spec = config.channels[k].cost;
    const auto owners = by_channel.try_emplace(channel, std::make_shared<Owners>()).first->second;
    const std::size_t own = owners->grouped.size();
    for (const Id& neighbor : config.channels[k].neighbors) owners->entry_of[neighbor] = own;
    owners->grouped.push_back(host::fusion_of(spec).has_value());

    const auto* cost = std::get_if<Cost>(&spec.cost);
    if (cost == nullptr) continue;
    questions.push_back({.channel = channel,
                         .cost = scaled(*cost, spec.weight),
                         .targets = targets[k],
                         .through = host::fusion_of(spec),
                         .sensors = spec.sensors,
                         .asks = [owners, own](const Id& sender) { return owners->find(sender) == own; },
                         .joins =
                             [owners](const Id& sender) {
                               const auto entry = owners->find(sender);
                               return entry && owners->grouped[*entry];
                             }});
  }
  return questions;
}

}  // namespace fusegrad::cli
