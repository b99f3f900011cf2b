/// The batch interface gives the replies of the plain one, and a steady step allocates nothing for a message.
#include <atomic>
#include <cstdlib>
#include <new>
#include <string>

#include "tests/node/fixture.hpp"

namespace {
std::atomic<std::size_t> allocations = 0;
}

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }
#endif

namespace fusegrad::test {
namespace {

struct BatchWire final : Communicator {
  std::vector<Message> get_messages() override { return {}; }
  void send_message(Message /*announcement*/) override {}
  void wait(std::chrono::nanoseconds /*timeout*/, std::stop_token /*stop*/) override {}

  void get_batch(MessageBatch& batch) override {
    for (const Message& message : arriving) batch.add(InfoView::of(std::get<InfoMessage>(message)));
  }

  void send_batch(const ReplyBatch& replies) override {
    sent.resize(replies.size());
    for (std::size_t row = 0; row < replies.size(); ++row) replies.copy_to(row, sent[row]);
  }

  std::vector<Message> arriving;
  std::vector<Message> sent;
};

class Batches : public testing::TestWithParam<std::optional<Fusion>> {
 protected:
  static constexpr int kMessages = 20'000;

  Batches() {
    for (int k = 0; k < kMessages; ++k) {
      batches->arriving.emplace_back(info("a robot with a long name " + std::to_string(k % 4),
                                          "a long name for object " + std::to_string(k / 4), {1.0 * k, 2}));
    }
  }

  static LossNode node_on(const std::shared_ptr<Communicator>& wire) {
    return {"loss",
            wire,
            {{"*", {{{"map"}, {.cost = Cost("nll"), .through = GetParam()}}}}},
            {.switch_modes = false}};
  }

  std::shared_ptr<BatchWire> batches = std::make_shared<BatchWire>();
};

TEST_P(Batches, GiveTheRepliesOfMessages) {
  std::get<InfoMessage>(batches->arriving[5]).estimate.cov[0] = -1;
  const auto plain = std::make_shared<Wire>();
  plain->arriving = batches->arriving;
  node_on(plain).step();
  node_on(batches).step();
  std::erase_if(plain->sent, [](const Message& one) { return std::holds_alternative<ControlMessage>(one); });
  EXPECT_EQ(batches->sent.size(), kMessages);
  EXPECT_TRUE(batches->sent == plain->sent);
}

TEST_P(Batches, AllocateNothingForAMessageInASteadyStep) {
  if (allocations == 0) GTEST_SKIP() << "a sanitizer has its own allocator";
  LossNode node = node_on(batches);
  node.step();
  for (Message& message : batches->arriving) ++std::get<InfoMessage>(message).counter;
  const std::size_t before = allocations;
  node.step();
  EXPECT_LT(allocations - before, kMessages / 50);
  EXPECT_EQ(node.stats().gradients, 2 * kMessages);
}

INSTANTIATE_TEST_SUITE_P(, Batches, testing::Values(std::nullopt, Fusion(Rule::information)));

}  // namespace
}  // namespace fusegrad::test
