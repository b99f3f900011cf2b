/// Prints the best seconds of one node step, from messages in to replies out, through each interface, for
/// node.py.
#include <cstdio>
#include <string>

#include "bench/common.hpp"
#include "fusegrad/loss_node.hpp"

namespace fusegrad::bench {
namespace {

constexpr int kNeighbors = 1000;
constexpr int kObjects = 100;
constexpr int kDim = 6;

/// A communicator that keeps the replies, as the Python loop does.
struct Tray : Communicator {
  std::vector<Message> get_messages() override { return std::move(in); }
  void send_message(Message /*announcement*/) override {}
  void send_messages(std::vector<Message> replies) override { out = std::move(replies); }
  void wait(std::chrono::nanoseconds /*timeout*/, std::stop_token /*stop*/) override {}

  virtual void put(InfoMessage message) { in.emplace_back(std::move(message)); }
  virtual std::size_t take_replies() { return std::exchange(out, {}).size(); }

  std::vector<Message> in;
  std::vector<Message> out;
};

/// As a transport that reads and writes the node's own batches
struct BatchTray final : Tray {
  void get_batch(MessageBatch& batch) override {
    for (std::size_t row = 0; row < arrived.size(); ++row) batch.add(arrived[row]);
    arrived.truncate(0);
  }
  void send_batch(const ReplyBatch& replies) override { replied = replies.size(); }
  void put(InfoMessage message) override { arrived.add(InfoView::of(message)); }
  std::size_t take_replies() override { return std::exchange(replied, 0); }

  MessageBatch arrived;
  std::size_t replied = 0;
};

Estimate estimate_at(const Sample& batch, std::ptrdiff_t row) {
  return {{batch.mean.begin() + row * kDim, batch.mean.begin() + (row + 1) * kDim},
          {batch.cov.begin() + row * kDim * kDim, batch.cov.begin() + (row + 1) * kDim * kDim}};
}

double best_step(const std::shared_ptr<Tray>& tray) {
  const Sample batch = random_batch(kDim, std::size_t{kNeighbors} * kObjects, 1);
  const auto targets = std::make_shared<TargetTable>();
  for (int object = 0; object < kObjects; ++object)
    targets->set(std::to_string(object), {estimate_at(batch, object).mean});
  LossNode node("loss", tray, {}, {.runtime = Runtime({.backend = "cpu", .threads = 1})});
  node.add_neighbor("*", {"map"}, {.cost = Cost("nll"), .targets = targets});
  node.step(true);

  double best = std::numeric_limits<double>::infinity();
  for (int round = 0; round < 7; ++round) {
    for (int row = 0; row < kNeighbors * kObjects; ++row) {
      tray->put(
          {std::to_string(row / kObjects), "loss", std::to_string(row % kObjects), estimate_at(batch, row)});
    }
    best = std::min(best, seconds_of([&] { node.step(); }));
    if (tray->take_replies() != batch.mean.size() / kDim) return std::numeric_limits<double>::quiet_NaN();
  }
  return best;
}

}  // namespace
}  // namespace fusegrad::bench

int main() {
  namespace bench = fusegrad::bench;
  std::printf("%g\n", bench::best_step(std::make_shared<bench::Tray>()));
  std::printf("%g\n", bench::best_step(std::make_shared<bench::BatchTray>()));
}
