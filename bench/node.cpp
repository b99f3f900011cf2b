/// Prints the best seconds of one node step, from messages in to replies out, for node.py.
#include <cstdio>
#include <string>

#include "bench/common.hpp"
#include "fusegrad/loss_node.hpp"

namespace fusegrad::bench {
namespace {

constexpr int kNeighbors = 1000;
constexpr int kObjects = 100;
constexpr int kDim = 6;

/// It keeps the replies, as the Python loop does.
struct Tray final : Communicator {
  std::vector<Message> get_messages() override { return std::move(in); }
  void send_message(Message /*announcement*/) override {}
  void send_messages(std::vector<Message> replies) override { out = std::move(replies); }
  void wait(std::chrono::nanoseconds /*timeout*/, std::stop_token /*stop*/) override {}

  std::vector<Message> in;
  std::vector<Message> out;
};

Estimate estimate_at(const Sample& batch, std::ptrdiff_t row) {
  return {{batch.mean.begin() + row * kDim, batch.mean.begin() + (row + 1) * kDim},
          {batch.cov.begin() + row * kDim * kDim, batch.cov.begin() + (row + 1) * kDim * kDim}};
}

double best_step() {
  const Sample batch = random_batch(kDim, std::size_t{kNeighbors} * kObjects, 1);
  const auto targets = std::make_shared<TargetTable>();
  for (int object = 0; object < kObjects; ++object)
    targets->set(std::to_string(object), {estimate_at(batch, object).mean});
  const auto tray = std::make_shared<Tray>();
  LossNode node("loss", tray, {}, {.runtime = Runtime({.backend = "cpu", .threads = 1})});
  node.add_neighbor("*", {"map"}, {.cost = Cost("nll"), .targets = targets});
  node.step(true);

  double best = std::numeric_limits<double>::infinity();
  for (int round = 0; round < 7; ++round) {
    tray->out.clear();
    for (int row = 0; row < kNeighbors * kObjects; ++row) {
      tray->in.emplace_back(InfoMessage{std::to_string(row / kObjects), "loss",
                                        std::to_string(row % kObjects), estimate_at(batch, row)});
    }
    best = std::min(best, seconds_of([&] { node.step(); }));
    if (tray->out.size() != batch.mean.size() / kDim) return std::numeric_limits<double>::quiet_NaN();
  }
  return best;
}

}  // namespace
}  // namespace fusegrad::bench

int main() { std::printf("%g\n", fusegrad::bench::best_step()); }
