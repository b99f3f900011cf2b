/// Replays recorded runs of a node, and compares every message that it sends. A channel's gradient there
/// is weight × (mean − target), which is tried both as a built-in cost and as a function.
#include <algorithm>
#include <array>
#include <fstream>
#include <stdexcept>

#include <nlohmann/json.hpp>

#include "tests/node/fixture.hpp"

namespace fusegrad::test {
namespace {

using nlohmann::json;

constexpr std::array kModes{"future", "past", "probe"};

ChannelCost cost_of(const json& quadratic, bool built_in) {
  if (quadratic.is_null()) return {};
  const std::vector<double> target = quadratic["target"];
  if (built_in) {
    const auto targets = std::make_shared<TargetTable>();
    targets->set("*", {.mean = target});
    return {.cost = Cost("quadratic"), .targets = targets, .weight = quadratic["weight"]};
  }
  const auto error = [target](const Estimate& estimate) {
    std::vector<double> difference(target.size());
    std::ranges::transform(estimate.mean, target, difference.begin(), std::minus{});
    return difference;
  };
  return {.cost = error, .weight = quadratic["weight"]};
}

/// Returns whether the node refused it.
bool add_channel(LossNode& node, const json& entry, bool built_in) {
  const auto mode =
      static_cast<Mode>(std::ranges::find(kModes, entry["mode"].get<std::string>()) - kModes.begin());
  try {
    node.add_neighbor(entry["neighbor"], {entry["channel"], mode}, cost_of(entry["quadratic"], built_in));
    return false;
  } catch (const std::invalid_argument&) {
    return true;
  }
}

Message from_record(const json& record, const Id& node) {
  if (record["type"] != "info") return ControlMessage{record["sender"], node, Id(kNilUuid)};
  Estimate estimate{.mean = record["mean"]};
  for (const std::vector<double> row : record["cov"])
    estimate.cov.insert(estimate.cov.end(), row.begin(), row.end());
  return InfoMessage{record["sender"], node, record["object"], estimate, record["counter"]};
}

json to_record(const Message& message) {
  if (const auto* control = std::get_if<ControlMessage>(&message)) {
    return {{"type", "control"},
            {"receiver", control->receiver},
            {"object", control->object},
            {"command", control->command == ControlCommand::fzb ? "FZB" : "UUI"}};
  }
  const auto& reply = std::get<GradientMessage>(message);
  return {{"type", "gradient"},
          {"receiver", reply.receiver},
          {"object", reply.object},
          {"channel", reply.channel.name},
          {"mode", kModes.at(static_cast<std::size_t>(reply.channel.mode))},
          {"gradient", reply.gradient.grad_mean}};
}

void replay(const json& run, bool built_in) {
  const auto wire = std::make_shared<Wire>();
  LossNode node(run["node"], wire);
  for (const json& step : run["steps"]) {
    for (const json& entry : step["add_neighbor"]) {
      EXPECT_EQ(add_channel(node, entry, built_in), entry.value("refused", false));
    }
    std::size_t others = 0;
    for (const json& record : step["received"]) {
      wire->arriving.push_back(from_record(record, run["node"]));
      others += record["type"] != "info" ? 1 : 0;
    }
    node.step(step["switch_modes"]);

    json sent = json::array();
    for (const Message& message : std::exchange(wire->sent, {})) sent.push_back(to_record(message));
    ASSERT_TRUE(sent == step["sent"]) << sent.dump() << "\nis not\n" << step["sent"].dump();
    EXPECT_EQ(node.mode() == ProcessingMode::info, step["mode_after"] == "info");
    EXPECT_EQ(node.take_other_messages().size(), others);
  }
}

TEST(Replay, SendsEveryRecordedMessageInOrder) {
  std::ifstream file(FUSEGRAD_SHARED_DIR "/cases/loss_node.jsonl");
  if (!file) GTEST_SKIP() << "needs the shared cases";
  int runs = 0;
  for (std::string line; std::getline(file, line); ++runs) {
    SCOPED_TRACE(testing::Message() << "run " << runs);
    replay(json::parse(line), true);
    replay(json::parse(line), false);
  }
  EXPECT_GT(runs, 0);
}

}  // namespace
}  // namespace fusegrad::test
