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
#include "fusegrad/numbering.hpp"

namespace fusegrad {

/// As an `InfoMessage`, whose receiver is the node.
struct InfoView {
  std::string_view sender{};
  std::string_view object{};
  std::uint64_t counter = 0;
  std::uint64_t epoch = 0;
  std::span<const double> mean{};
  std::span<const double> cov{};
  std::optional<double> time{};
  std::span<const double> pose{};
  std::span<const double> pose_cov{};
  std::string_view names{};

  static InfoView of(const InfoMessage& message);

  /// Whether this replaces another of its sender and object. A counter starts again when its sender does, so
  /// within an epoch a later time does too.
  [[nodiscard]] bool is_newer_than(const InfoView& other) const {
    if (epoch != other.epoch) return epoch > other.epoch;
    return counter > other.counter || (time && other.time && *time > *other.time);
  }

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
  std::uint32_t members = 0;
  std::string_view fused_object{};  ///< If that estimate has an id of its own
};

/// Rows of numbers, one after another in one array. The rows may differ in length.
class Ragged {
 public:
  Ragged() = default;
  Ragged(std::vector<double> values, std::size_t rows, std::size_t width);

  void push_back(std::span<const double> row) {
    if (row.size() != width_ || !is_uniform()) return push_other(row);
    ++rows_;
    if (!row.empty()) values_.insert(values_.end(), row.begin(), row.end());
  }
  /// Appends some rows that are all of one length.
  void append(std::span<const double> values, std::size_t rows);
  void reserve(std::size_t numbers);
  void truncate(std::size_t rows);
  [[nodiscard]] Ragged subset(std::span<const Index> rows) const;

  [[nodiscard]] std::span<const double> operator[](std::size_t row) const {
    if (is_uniform()) return {values_.data() + row * width_, width_};
    const std::size_t start = row > 0 ? ends_[row - 1] : 0;
    return {values_.data() + start, ends_[row] - start};
  }

  /// Whether every row has `width()` numbers.
  [[nodiscard]] bool is_uniform() const { return ends_.empty(); }
  [[nodiscard]] std::size_t width() const { return width_; }
  [[nodiscard]] const std::vector<double>& values() const { return values_; }

 private:
  void push_other(std::span<const double> row);

  std::vector<double> values_;
  std::vector<std::size_t> ends_;  ///< Where each row ends. It stays empty while the rows are alike.
  std::size_t rows_ = 0;
  std::size_t width_ = 0;
};

/// Messages as columns, with numbered ids. A node receives them so, and files and tables are read into one.
struct MessageBatch {
  void add(const InfoView& info);

  /// A message that is not an info message goes to `others`.
  void add(Message message);

  [[nodiscard]] std::size_t size() const { return sender.size(); }
  [[nodiscard]] InfoView operator[](std::size_t row) const;
  [[nodiscard]] std::size_t bytes() const;

  /// Keeps only the first info messages.
  void truncate(std::size_t rows);
  /// Keeps only these info messages, in this order. The ids keep their numbers.
  void keep(std::span<const Index> rows);

  Numbering senders;
  Numbering objects;
  Numbering scenes;
  Numbering name_lists;

  std::vector<Index> sender;
  std::vector<Index> object;
  std::vector<Index> scene;  ///< Empty if all are in one scene. An object's id holds within its scene.
  std::vector<std::uint64_t> counter;
  std::vector<std::uint64_t> epoch;
  std::vector<std::uint64_t> rank;  ///< If not empty, this tells the newest in place of `counter`.
  std::vector<double> time;         ///< NaN for a message that has none
  std::vector<Index> names;  ///< Among `name_lists`. It may be shorter than the rest, and has −1 for none.
  Ragged mean;
  Ragged cov;
  Ragged pose;
  Ragged pose_cov;

  std::vector<Message> others;
};

/// What a node sends. The replies to one estimate are neighbours, and should travel together.
class ReplyBatch {
 public:
  explicit ReplyBatch(Id sender) : sender_(std::move(sender)) {}

  void add(const ReplyView& reply);
  void clear();

  [[nodiscard]] const Id& sender() const { return sender_; }
  [[nodiscard]] std::size_t size() const { return rows_.size(); }
  [[nodiscard]] ReplyView operator[](std::size_t row) const;

  /// Makes `message` that row's gradient or rejection, in the memory that it has.
  void copy_to(std::size_t row, Message& message) const;

  /// Makes `message` the info message that follows that row's reply with the group's estimate. Returns
  /// whether there is one.
  bool copy_fused_to(std::size_t row, Message& message) const;

 private:
  struct Text {
    std::size_t start = 0;
    std::size_t size = 0;
  };

  struct Row {
    Text receiver;
    Text object;
    Text channel;
    Text fused_object;
    std::uint64_t counter;
    std::uint64_t epoch;
    std::size_t start;
    std::uint32_t sizes[7];
    std::uint32_t members;
    Mode mode;
    Status status;
  };

  /// Neighbouring rows often have the same text, and then share it.
  Text store(std::string_view text, Text last);
  std::uint32_t store(std::span<const double> values);
  [[nodiscard]] std::string_view text(Text at) const { return {texts_.data() + at.start, at.size}; }

  Id sender_;
  std::string texts_;
  std::vector<double> numbers_;
  std::vector<Row> rows_;
};

}  // namespace fusegrad
