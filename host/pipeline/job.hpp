#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "fusegrad/loss_node.hpp"
#include "fusegrad/motion.hpp"

namespace fusegrad::host {

/// What a pipeline makes of its messages.
enum class Task : std::uint8_t { gradients, innovation, fuse, track, transform, associate };

/// What the members of a group have in common.
enum class GroupBy : std::uint8_t { object, sender };

/// Targets whose ids mean nothing to the senders, and which are therefore matched by distance.
struct UnlabelledTargets {
  std::vector<Estimate> estimates;  ///< All of one dimension
  std::vector<Id> scenes{};         ///< Empty if each target is there in every scene
};

/// Everything that a pipeline is made from: the settings of a channel, and those that only a log has.
struct Job : ChannelCost {
  Task task = Task::gradients;
  Precision precision = Precision::f64;
  GroupBy by = GroupBy::object;
  std::optional<double> at{};     ///< The time to which every message is predicted
  std::optional<double> until{};  ///< For `every`, the last time of a log of which these messages are a part
  int dim = 0;                    ///< The d of the first message once its axes are picked, or 0 if unknown
  /// A live job never throws for a message. It gives a status where a file would have been refused.
  bool is_live = false;
  bool tests_agreement =
      false;  ///< Whether the results have `ResultBatch::agreements` or `ResultBatch::fits`
  /// Whether the messages had quaternions. The gradient at one is that at a small rotation.
  bool has_quaternions = false;
  /// With `associate`, these stand in for `targets`. Without them, the entries of `targets` are matched.
  std::shared_ptr<const UnlabelledTargets> unlabelled{};
  /// For a calibration, targets that move stand in for `targets`. They go by the numbers of the messages'
  /// objects.
  std::shared_ptr<const PoseTable> truth{};
  /// Further inputs in float64, by their ports. Each is one for all, or has a row for each message or group.
  ArrayViews arrays{};

  [[nodiscard]] const Cost* built_in() const { return std::get_if<Cost>(&cost); }
  [[nodiscard]] bool has_motion() const { return steps && !steps->motion.model.empty(); }
  [[nodiscard]] bool uses_time() const { return has_motion() || (steps && steps->poses); }
  [[nodiscard]] bool is_robust() const { return through && through->info().is_robust; }
  [[nodiscard]] bool gives_gradients() const { return task == Task::gradients || task == Task::innovation; }
  [[nodiscard]] bool tracks() const { return task == Task::track || task == Task::innovation; }
};

/// Returns the rule that a channel works through, if it works on groups.
inline std::optional<Fusion> fusion_of(const ChannelCost& channel) {
  const auto* cost = std::get_if<Cost>(&channel.cost);
  return cost != nullptr && cost->info().of_group ? channel.through.value_or(Rule::information)
                                                  : channel.through;
}

/// Returns every name in an expression.
std::set<std::string> words_in(std::string_view text);

/// Returns a model's axes, functions and parameters. A motion that goes by a name, such as "random-walk", has
/// none.
std::set<std::string> names_in(std::string_view model);

/// Returns the names in a motion's model and in its measurement.
std::set<std::string> names_in(const Motion& motion);

}  // namespace fusegrad::host
