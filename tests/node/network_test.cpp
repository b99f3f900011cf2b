#include <map>
#include <thread>

#include "tests/node/fixture.hpp"

namespace fusegrad::test {
namespace {

TEST(TheNetwork, HoldsTheNewestMessagesForAPartyThatIsLate) {
  const InProcessNetwork network(2);
  const auto sender = network.connect("a");
  for (const int counter : {1, 2, 3}) sender->send_message(info("a", "x", {0}, counter));
  EXPECT_TRUE(sender->get_messages().empty());
  EXPECT_EQ(network.connect("loss")->get_messages(),
            (std::vector<Message>{info("a", "x", {0}, 2), info("a", "x", {0}, 3)}));
  EXPECT_EQ(network.dropped(), 1);
}

TEST(TheNetwork, DeliversEveryThreadsMessagesInOrder) {
  constexpr int kEach = 2000;
  const InProcessNetwork network;
  std::vector<std::jthread> senders;
  for (const Id id : {"a", "b", "c"}) {
    senders.emplace_back([link = network.connect(id), id] {
      for (int counter = 0; counter < kEach; ++counter) link->send_message(info(id, "x", {0}, counter));
    });
  }
  const auto receiver = network.connect("loss");
  std::map<Id, std::uint64_t> next;
  for (int received = 0; received < 3 * kEach;) {
    receiver->wait(std::chrono::hours(1), {});
    for (const Message& message : receiver->get_messages()) {
      const auto& one = std::get<InfoMessage>(message);
      ASSERT_EQ(one.counter, next[one.sender]++);
      ++received;
    }
  }
}

}  // namespace
}  // namespace fusegrad::test
