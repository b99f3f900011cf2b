#include "host/wire/json.hpp"

#include <limits>
#include <stdexcept>

#include <gtest/gtest.h>

#include "encode_json.hpp"

namespace fusegrad::wire {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::uint64_t kLargest = std::numeric_limits<std::uint64_t>::max();

using Messages = std::vector<Message>;

Decoded decode(std::string_view payload) { return decode_json(payload, "a", "b"); }

TEST(Json, EachMessageIsWrittenAsDocumented) {
  const Reply reply{"a", "b", "lm6", {"map", Mode::probe}, 7};
  const std::vector<std::pair<Message, std::string>> cases{
      {InfoMessage{"a", "b", "lm6", {{1, 2}, {1, 0, 0, 1}}, 7},
       R"({"type":"info","object":"lm6","counter":7,"mean":[1,2],"cov":[[1,0],[0,1]]})"},
      {GradientMessage{reply, {2.5, {1, 2}, {0, 0, 0, 0}}},
       R"({"type":"gradient","object":"lm6","counter":7,"channel":"map","mode":"probe","cost":2.5,)"
       R"("gradient":[1,2],"grad_cov":[[0,0],[0,0]]})"},
      {RejectedMessage{reply, Status::not_finite},
       R"({"type":"rejected","object":"lm6","counter":7,"channel":"map","mode":"probe","reason":"not-finite"})"},
      {ControlMessage{"a", "b", Id(kNilUuid), ControlCommand::fzb},
       R"({"type":"control","object":"00000000-0000-0000-0000-000000000000","command":"FZB"})"}};
  for (const auto& [message, text] : cases) {
    EXPECT_EQ(encode_json({&message, 1}), text);
    EXPECT_EQ(decode(text).messages, Messages{message});
  }
}

TEST(Json, ExtremesSurviveARoundTrip) {
  const Id odd("\"\\\n\0門", 7);
  const Reply reply{"a", "b", odd, {odd, Mode::future}, kLargest, kLargest - 1};
  const Messages messages{
      InfoMessage{"a", "b", odd, {{0.1, -5e-324}, {kInfinity, 0, 0, 1.7e308}}, kLargest, 3},
      GradientMessage{reply, std::vector{-kInfinity}}, RejectedMessage{reply, Status::superseded},
      ControlMessage{"a", "b", odd, ControlCommand::get_node_info}};
  EXPECT_EQ(decode(encode_json(messages)).messages, messages);
  EXPECT_EQ(decode(encode_json({})).unreadable, 0);
  EXPECT_THROW(encode_json(Messages{ControlMessage{"a", "b", "\xff"}}), std::invalid_argument);
}

TEST(Json, EveryReasonSurvivesARoundTrip) {
  for (auto code = static_cast<int>(Status::malformed); code <= static_cast<int>(Status::over_limit);
       ++code) {
    const Message message = RejectedMessage{{"a", "b", "x", {"map"}, 7}, static_cast<Status>(code)};
    std::string text;
    append_json(text, message);
    EXPECT_EQ(decode(text).messages, Messages{message}) << text;
  }
}

TEST(Json, OnlyTheTopicNamesTheSender) {
  EXPECT_EQ(
      decode(R"({"type":"control","sender":"boss","receiver":"c","object":"x","command":"UUI"})").messages,
      (Messages{ControlMessage{"a", "b", "x", ControlCommand::uui}}));
}

TEST(Json, AnInfoMessageWithBadNumbersCanStillBeAnswered) {
  for (const std::string numbers : {R"("other":1)", R"("mean":[1])", R"("mean":[1,2],"cov":[[1,0],[0]])",
                                    R"("mean":["x"],"cov":[[1]])", R"("mean":[[1,2],[3,4]],"cov":[[1]])"}) {
    EXPECT_EQ(decode(R"({"type":"info","object":"x","counter":7,)" + numbers + "}").messages,
              (Messages{InfoMessage{"a", "b", "x", {}, 7}}));
  }
}

TEST(Json, ABadItemLeavesTheOthers) {
  const Decoded decoded = decode(R"([
      {"type":"info","object":"x","counter":18446744073709551616}, {"type":"info","counter":1}, 5, [], {},
      {"type":"info","object":"x","counter":1,"counter":2}, {"type":"info","object":"x","counter":1,"epoch":-1},
      {"type":"gradient","object":"x","counter":1,"channel":"map","mode":"probe"},
      {"type":"rejected","object":"x","counter":1,"channel":"map","mode":"probe","reason":"ok"},
      {"type":"control","object":"x","command":"FZB"}])");
  EXPECT_EQ(decoded.messages, (Messages{ControlMessage{"a", "b", "x", ControlCommand::fzb}}));
  EXPECT_EQ(decoded.unreadable, 9);
  EXPECT_EQ(decoded.first_fault, "counter cannot be read");
}

TEST(Json, APayloadThatIsBrokenOrPastALimitGivesNothing) {
  const std::string start = R"([{"type":"control","object":"x","command":"FZB","note":)";
  const auto nested = [&](int depth) {
    return start + std::string(depth - 2, '[') + std::string(depth - 2, ']') + "}]";
  };
  EXPECT_EQ(decode(nested(kDeepestJson)).messages.size(), 1);
  for (const std::string& payload :
       {std::string(), std::string("7"), start + "1}", start + "1},]", start + "1}]]", start + "}]",
        start + "\"\xff\"}]", nested(kDeepestJson + 1), start + std::string(kLongestJson, ' ') + "1}]"}) {
    const Decoded decoded = decode(payload);
    EXPECT_EQ(decoded.messages.size(), 0) << payload.substr(0, 100);
    EXPECT_EQ(decoded.unreadable, 1);
  }
}

}  // namespace
}  // namespace fusegrad::wire
