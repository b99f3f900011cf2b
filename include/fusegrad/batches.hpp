/// Many messages in a few arrays, for a transport that is to keep up with a node. A batch keeps its memory
/// when it is cleared, so one that is used again allocates nothing. A view lasts until its batch changes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fusegrad/messages.hpp"

namespace fusegrad {

/// As an `InfoMessage`, whose receiver is the node.
struct InfoView {
  std::string_view sender;
  std::string_view object;
  std::uint64_t counter = 0;
  std::uint64_t epoch = 0;
  std::span<const double> mean{};
  std::span<const double> cov{};
  std::optional<double> time{};
  std::span<const double> pose{};
  std::span<const double> pose_cov{};

  static InfoView of(const InfoMessage& message);

  /// Sets all but the receiver, in the memory that the message has.
  void copy_to(InfoMessage& message) const;
};

/// One channel's answer to one estimate.
struct ReplyView {
  std::string_view receiver;
  std::string_view object;
  std::uint64_t counter = 0;
  std::uint64_t epoch = 0;
  std::string_view channel{};
  Mode mode = Mode::probe;
  Status status = Status::ok;  ///< If not ok, this is a rejection, and the rest is empty.
  std::optional<double> cost{};
  std::span<const double> grad_mean{};
  std::span<const double> grad_cov{};
  std::optional<double> grad_time{};
  /// The group's estimate, on a channel that publishes it
  std::span<const double> fused_mean{};
  std::span<const double> fused_cov{};
  std::optional<double> fused_time{};
};

/// The texts and numbers of a batch's rows.
class BatchStore {
 protected:
  struct Text {
    std::size_t start = 0;
    std::size_t size = 0;
  };

  /// Neighbouring rows often have the same text, and then share it.
  Text store(std::string_view text, Text last);
  std::uint32_t store(std::span<const double> values);
  [[nodiscard]] std::string_view text(Text at) const { return {texts_.data() + at.start, at.size}; }

  std::string texts_;
  std::vector<double> numbers_;
};

/// What a node receives.
class MessageBatch : BatchStore {
 public:
  void add(const InfoView& info);

  /// Any that is not an info message goes to `others`.
  void add(Message message);

  [[nodiscard]] std::size_t size() const { return rows_.size(); }
  [[nodiscard]] InfoView operator[](std::size_t row) const;
  [[nodiscard]] std::size_t bytes() const;

  /// Keeps only the first info messages.
  void truncate(std::size_t rows);

  std::vector<Message> others;

 private:
  struct Row {
    Text sender;
    Text object;
    std::uint64_t counter;
    std::uint64_t epoch;
    std::optional<double> time;
    std::size_t start;
    std::uint32_t sizes[4];
  };

  std::vector<Row> rows_;
};

/// What a node sends. The replies to one estimate are neighbours, and should travel together.
class ReplyBatch : BatchStore {
 public:
  explicit ReplyBatch(Id sender) : sender_(std::move(sender)) {}

  void add(const ReplyView& reply);
  void clear();

  [[nodiscard]] const Id& sender() const { return sender_; }
  [[nodiscard]] std::size_t size() const { return rows_.size(); }
  [[nodiscard]] ReplyView operator[](std::size_t row) const;

  /// Makes `message` that row's gradient or rejection, in the memory that it has.
  void copy_to(std::size_t row, Message& message) const;

  /// The same for the info message that follows it with the group's estimate. Returns whether there is one.
  bool copy_fused_to(std::size_t row, Message& message) const;

 private:
  struct Row {
    Text receiver;
    Text object;
    Text channel;
    std::uint64_t counter;
    std::uint64_t epoch;
    std::size_t start;
    std::uint32_t sizes[7];
    Mode mode;
    Status status;
  };

  Id sender_;
  std::vector<Row> rows_;
};

}  // namespace fusegrad
