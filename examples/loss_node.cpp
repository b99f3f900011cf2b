/// Runs a loss node on a thread of its own, with a built-in cost and one of ours, and asks it once.
#include <chrono>
#include <iostream>
#include <memory>
#include <thread>

#include "fusegrad/fusegrad.hpp"

using namespace std::chrono_literals;
namespace fg = fusegrad;

int main() {
  const auto survey = std::make_shared<fg::TargetTable>();
  survey->set("door", {.mean = {1, 3}});
  const auto stay_low = [](const fg::Estimate& estimate) { return std::vector{0.0, estimate.mean[1]}; };

  const fg::InProcessNetwork network;
  fg::LossNode node("loss", network.connect("loss"), {}, {.period = 10ms});
  node.add_neighbor("robot", {"map", fg::Mode::probe}, {.cost = fg::Cost("nll"), .targets = survey});
  node.add_neighbor("robot", {"height", fg::Mode::future}, {.cost = stay_low});
  const std::jthread server([&](const std::stop_token& stop) { node.run(stop); });

  const auto robot = network.connect("robot");
  robot->send_message(fg::InfoMessage{.sender = "robot",
                                      .receiver = "loss",
                                      .object = "door",
                                      .estimate = {{1.5, 2}, {1, 0, 0, 1}},
                                      .counter = 1});
  for (int replies = 0; replies < 2;) {
    robot->wait(1s, {});
    for (const fg::Message& message : robot->get_messages()) {
      if (const auto* reply = std::get_if<fg::GradientMessage>(&message)) {
        const std::vector<double>& gradient = reply->gradient.grad_mean;
        std::cout << reply->channel.name << ": " << gradient[0] << ' ' << gradient[1] << '\n';
        ++replies;
      }
    }
  }
}
