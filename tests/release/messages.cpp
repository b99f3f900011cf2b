/// A user's program on the loss node and the client of release 0.1.0. It is frozen: see README.md.
#include <chrono>
#include <memory>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

#include <fusegrad/fusegrad.hpp>
#include <fusegrad/mqtt.hpp>

#include "check.hpp"

namespace {

namespace fg = fusegrad;
using namespace std::chrono_literals;
using fg::Cost;
using fg::Mode;

// NOLINTBEGIN(bugprone-throwing-static-initialization): a throw here fails the test, as it should.
const fg::Channel kMap{.name = "map", .mode = Mode::probe};
const fg::Estimate kNear{.mean = {1, 2}, .cov = {1, 0, 0, 1}};
const fg::Estimate kFar{{6, 7}, {4, 0, 0, 4}};
// NOLINTEND(bugprone-throwing-static-initialization)

/// A user's own transport. It overrides only what the release requires.
struct Tray : fg::Communicator {
  std::vector<fg::Message> get_messages() override { return std::exchange(in, {}); }
  void send_message(fg::Message message) override { out.push_back(std::move(message)); }
  void wait(std::chrono::nanoseconds /*timeout*/, std::stop_token /*stop*/) override {}

  template <class Kind>
  [[nodiscard]] Kind sent(const fg::Id& receiver) const {
    for (const fg::Message& message : out) {
      if (const auto* found = std::get_if<Kind>(&message); found && found->receiver == receiver)
        return *found;
    }
    throw std::runtime_error("no such message went to " + receiver);
  }

  std::vector<fg::Message> in;
  std::vector<fg::Message> out;
};

/// A user's visitor, which stops compiling if `Message` gains a kind.
struct SenderOf {
  fg::Id operator()(const fg::InfoMessage& message) const { return message.sender; }
  fg::Id operator()(const fg::Reply& reply) const { return reply.sender; }
  fg::Id operator()(const fg::ControlMessage& message) const { return message.sender; }
};

fg::Gradient square(const fg::Estimate& x) {
  return {x.mean[0] * x.mean[0], {2 * x.mean[0], 0}, {0, 0, 0, 0}};
}

void a_node_answers_on_a_users_transport() {
  const auto survey = std::make_shared<fg::TargetTable>();
  survey->set("door", {{1, 2}});
  survey->set("c", fg::Id(fg::TargetTable::kAnyObject), kFar);
  check(*survey->find("c", "pillar") == kFar && survey->find("pillar") == nullptr);

  const auto tray = std::make_shared<Tray>();
  const fg::ChannelCost through{Cost("quadratic"), nullptr, 2, fg::Rule::information, 30s, {}};
  fg::LossNode node("loss", tray, {{"a", {{kMap, through}}}, {.id = "b", .channels = {{kMap, through}}}},
                    {.runtime = fg::Runtime(),
                     .precision = fg::Precision::f64,
                     .period = 3s,
                     .clock = {},
                     .max_pairs = 100,
                     .max_pairs_per_sender = 10,
                     .max_unknown_pairs = 10,
                     .max_other_messages = 10,
                     .max_neighbors = 10,
                     .max_dim = 2,
                     .shard = 0,
                     .shards = 1});
  node.add_neighbor("c", {"map", Mode::probe},
                    {.cost = Cost("nll"),
                     .targets = survey,
                     .weight = 1,
                     .through = {},
                     .max_age = 1s,
                     .sensors = {.gate = 0.99}});
  node.add_neighbor("d", {"own", Mode::future}, {.cost = square});
  node.add_neighbor("d", {"silent", Mode::past}, {});
  node.set_target(kMap, survey);
  tray->in = {
      fg::InfoMessage{"a", "loss", "door", kNear, 7, 3},
      fg::InfoMessage{
          .sender = "b", .receiver = "loss", .object = "door", .estimate = kFar, .counter = 1, .epoch = 0},
      fg::InfoMessage{"c", "loss", "door", kFar}, fg::InfoMessage{"d", "loss", "door", kFar},
      fg::ControlMessage{"e", "loss", fg::Id(fg::kNilUuid), fg::ControlCommand::get_node_info}};
  node.step();
  const auto [sender, count, estimate] = node.average_per_sender().at(1);
  check(sender == "b" && count == 1 && estimate == kFar && node.mode() == fg::ProcessingMode::info);
  check(std::visit(SenderOf(), node.take_other_messages().at(0)) == "e");
  node.announce_mode("e");
  check(tray->sent<fg::ControlMessage>("e").command == fg::ControlCommand::uui);

  node.step(true);
  check(tray->sent<fg::ControlMessage>("a").command == fg::ControlCommand::fzb);
  const auto reply = tray->sent<fg::GradientMessage>("a");
  check(static_cast<const fg::Reply&>(reply) == fg::Reply{"loss", "a", "door", kMap, 7, 3});
  const auto& [cost, grad_mean, grad_cov] = reply.gradient;
  check(std::abs(cost.value_or(0) - 2) < 1e-9 && near(grad_mean, {1.6, 1.6}) &&
        near(grad_cov, {1.6, 1.6, 1.6, 1.6}));
  check(tray->sent<fg::RejectedMessage>("c").reason == fg::Status::gated);
  check(tray->sent<fg::GradientMessage>("d").gradient == fg::Gradient(36, {12, 0}, {0, 0, 0, 0}));

  const fg::LossNodeStats stats = node.stats();
  check(stats.info_messages == 4 && stats.answered == 4 && stats.gradients == 3 && stats.rejections == 1);
  check(stats.remembered == 2 && stats.batches > 0 && stats.last_failure.empty());
  check(stats.superseded + stats.unknown_sender + stats.over_limit + stats.misrouted + stats.kept +
            stats.unremembered + stats.dropped_others + stats.failed_calls ==
        0);
}

void a_client_gets_gradients_from_a_running_node() {
  const fg::InProcessNetwork network(1000);
  fg::LossNode node("loss", network.connect("loss"), {}, {.precision = fg::Precision::f32, .period = 5ms});
  node.add_neighbor(fg::Id(fg::kAnyNeighbor), kMap, {[](const fg::Estimate& x) { return x.mean; }});
  const std::jthread running([&](const std::stop_token& stop) { node.run(stop); });

  fg::NeighborClient robot("robot", network.connect("robot"),
                           {.node = "loss",
                            .shards = 1,
                            .epoch = 5,
                            .downstream = {"planner"},
                            .resend_after = 10s,
                            .max_resends = 1000,
                            .max_gradients = 10,
                            .max_held = 10,
                            .max_other_messages = 10,
                            .clock = std::chrono::steady_clock::now});
  std::vector<double> learnt;
  const fg::Backward learn = [&](const fg::GradientMessage& reply) { learnt = reply.gradient.grad_mean; };
  robot.add("door", learn);
  robot.set("door", {.mean = {1, 2}, .cov = {1, 0, 0, 1}});
  check(robot.wait("door", 60s) && near(learnt, {1, 2}));
  const fg::GradientsByChannel taken = robot.take_gradients("door");
  check(taken.at(kMap).at(0).epoch == 5);
  robot.update("door", {.mean = {3, 4}});
  check(robot.wait_all(60s) && near(learnt, {3, 4}) && network.dropped() == 0);
}

void a_client_keeps_variables() {
  const auto tray = std::make_shared<Tray>();
  fg::NeighborClient robot("robot", tray, {"loss", 1, 5});
  robot.add("door");
  robot.set_many({{"door", kNear}});
  check(tray->sent<fg::InfoMessage>("loss") == fg::InfoMessage{"robot", "loss", "door", kNear, 1, 5});
  int calls = 0;
  robot.set_backward("door", [&](const fg::GradientMessage& /*reply*/) { ++calls; });
  tray->in = {fg::GradientMessage{{"loss", "robot", "door", kMap, 1, 5}, std::vector{1.0, 2.0}},
              fg::RejectedMessage{{"loss", "robot", "door", {"other"}, 1, 5}, fg::Status::no_target},
              fg::ControlMessage{"loss", "robot", fg::Id(fg::kNilUuid), fg::ControlCommand::fzb}};
  check(robot.poll() == 2 && calls == 1 && robot.node_mode() == fg::ProcessingMode::gradient);
  const auto [estimate, counter, pending, waiting_for_data, gradients, rejections] = robot.get("door");
  check(estimate == kNear && counter == 1 && !pending && !waiting_for_data && gradients.contains(kMap));
  check(rejections.at({"other"}) == fg::Status::no_target && robot.take_other_messages().empty());
  {
    const fg::NeighborClient::SuppressNotifications quiet(robot);
    robot.set("door", kFar);
  }
  robot.mark_waiting_for_data("door");
  check(tray->out.size() == 1 && robot.get("door").waiting_for_data);
  robot.remove("door");
  check(throws<std::invalid_argument>([&] { return robot.get("door"); }));
}

void the_checker_finds_a_wrong_gradient() {
  const auto [ok, error, report] = fg::check_gradient(square, {.mean = {1, 2}, .cov = {2, 1, 1, 2}});
  check(ok && error < 1e-6 && report.empty());
  const fg::CostFunction wrong = [](const fg::Estimate& x) { return x.mean; };
  const fg::ValueFunction value = [](const fg::Estimate& x) { return x.mean[0]; };
  check(!fg::check_gradient(wrong, kNear, {.value = value, .tolerance = 1e-6}).ok);
}

void ids_keep_their_shards_and_rules() {
  check(fg::shard_of("123456789", 1000) == 262);  // Its CRC-32 is 3,421,780,262.
  check(fg::shard_id("loss", 2, 3) == "loss.2" && fg::shard_id("loss", 0, 1) == "loss");
  check(throws<std::invalid_argument>([] { fg::MqttCommunicator::check_id("a/b"); }));
  check(fg::MqttOptions().format == fg::WireFormat::frames);
}

}  // namespace

/// This needs a broker, so it is only compiled and linked.
bool passes_messages_on(const std::string& address, const fg::LogSink& log) {
  const fg::MqttOptions options{.broker = address,
                                .user = "robot",
                                .password = "word",
                                .ca_file = "ca.pem",
                                .cert_file = "own.pem",
                                .key_file = "own.key",
                                .format = fg::WireFormat::json,
                                .max_waiting_bytes = fg::MqttCommunicator::kLongestPayload,
                                .max_waiting_bytes_per_sender = 1000,
                                .log = log};
  fg::MqttCommunicator from("robot", options);
  fg::MqttCommunicator to("relay", {address, "relay", "word"});
  from.wait(1s, {});
  to.send_messages(from.get_messages());
  const fg::MqttStats stats = to.stats();
  return stats.connected && stats.connections == 1 &&
         stats.unreadable + stats.dropped + stats.unsent + stats.refused == 0;
}

int main() {
  return run_all({a_node_answers_on_a_users_transport, a_client_gets_gradients_from_a_running_node,
                  a_client_keeps_variables, the_checker_finds_a_wrong_gradient,
                  ids_keep_their_shards_and_rules});
}
