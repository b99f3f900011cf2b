/// The frames that release 0.1.0 sent still decode whole. It runs in the folder of the samples.
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "check.hpp"
#include "host/mqtt/frame.hpp"

namespace {

namespace fg = fusegrad;

bool holds(const char* path, const std::vector<fg::Message>& expected) {
  std::ifstream file(path, std::ios::binary);
  const std::string payload(std::istreambuf_iterator<char>(file), {});
  const auto decoded = fg::wire::decode_frame(payload, "from", "to");
  return decoded.unreadable == 0 && decoded.messages == expected;
}

void each_kind_of_message_decodes() {
  check(holds("info.frame", {fg::InfoMessage{"from", "to", "door", {{1, 2}, {2, 1, 1, 3}}, 7, 3},
                             fg::InfoMessage{"from", "to", "tür", {{5}, {-1}}, 1ULL << 40, 3}}));
  const fg::Channel map{"map", fg::Mode::past};
  check(
      holds("replies.frame",
            {fg::GradientMessage{{"from", "to", "door", map, 7, 3}, {5, {1, 2}, {0.5, 0, 0, 0.5}}},
             fg::RejectedMessage{{"from", "to", "tür", map, 1ULL << 40, 3}, fg::Status::negative_variance}}));
  check(holds("control.frame",
              {fg::ControlMessage{"from", "to", fg::Id(fg::kNilUuid), fg::ControlCommand::uui}}));
}

}  // namespace

int main() { return run_all({each_kind_of_message_decodes}); }
