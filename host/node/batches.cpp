#include "fusegrad/batches.hpp"

#include <utility>

#include "fusegrad/communicator.hpp"
#include "host/node/envelope.hpp"

namespace fusegrad {
namespace {

/// Hands out a row's arrays in the order in which they were stored.
struct RowCursor {
  const double* next;
  const std::uint32_t* size;

  std::span<const double> values() {
    const std::uint32_t count = *size++;
    return {std::exchange(next, next + count), count};
  }
  std::optional<double> number() { return *size++ > 0 ? std::optional(*next++) : std::nullopt; }
};

std::span<const double> zero_or_one(const std::optional<double>& value) {
  return value ? std::span(&*value, 1) : std::span<const double>();
}

void assign(std::vector<double>& to, std::span<const double> values) {
  to.assign(values.begin(), values.end());
}

}  // namespace

InfoView InfoView::of(const InfoMessage& message) {
  return {message.sender,       message.object, message.counter,   message.epoch,    message.estimate.mean,
          message.estimate.cov, message.time,   message.pose.mean, message.pose.cov, message.names};
}

void InfoView::copy_to(InfoMessage& message) const {
  message.sender = sender;
  message.object = object;
  message.counter = counter;
  message.epoch = epoch;
  message.time = time;
  message.names = names;
  assign(message.estimate.mean, mean);
  assign(message.estimate.cov, cov);
  assign(message.pose.mean, pose);
  assign(message.pose.cov, pose_cov);
}

ReplyBatch::Text ReplyBatch::store(std::string_view text, Text last) {
  if (text == this->text(last)) return last;
  texts_.append(text);
  return {texts_.size() - text.size(), text.size()};
}

std::uint32_t ReplyBatch::store(std::span<const double> values) {
  if (!values.empty()) numbers_.insert(numbers_.end(), values.begin(), values.end());
  return static_cast<std::uint32_t>(values.size());
}

void ReplyBatch::add(const ReplyView& reply) {
  const bool is_first = rows_.empty();
  rows_.push_back({store(reply.receiver, is_first ? Text() : rows_.back().receiver),
                   store(reply.object, {}),
                   store(reply.channel, is_first ? Text() : rows_.back().channel),
                   store(reply.fused_object, {}),
                   reply.counter,
                   reply.epoch,
                   numbers_.size(),
                   {store(zero_or_one(reply.cost)), store(reply.grad_mean), store(reply.grad_cov),
                    store(zero_or_one(reply.grad_time)), store(reply.fused_mean), store(reply.fused_cov),
                    store(zero_or_one(reply.fused_time))},
                   reply.members,
                   reply.mode,
                   reply.status});
}

void ReplyBatch::clear() {
  rows_.clear();
  texts_.clear();
  numbers_.clear();
}

ReplyView ReplyBatch::operator[](std::size_t row) const {
  const Row& own = rows_[row];
  RowCursor at{numbers_.data() + own.start, own.sizes};
  return {text(own.receiver), text(own.object), own.counter, own.epoch,
          text(own.channel),  own.mode,         own.status,  at.number(),
          at.values(),        at.values(),      at.number(), at.values(),
          at.values(),        at.number(),      own.members, text(own.fused_object)};
}

void ReplyBatch::copy_to(std::size_t row, Message& message) const {
  const ReplyView view = (*this)[row];
  Reply* head = nullptr;
  if (view.status == Status::ok) {
    auto& reply = host::as_kind<GradientMessage>(message);
    reply.gradient.cost = view.cost;
    assign(reply.gradient.grad_mean, view.grad_mean);
    assign(reply.gradient.grad_cov, view.grad_cov);
    reply.grad_time = view.grad_time;
    reply.members = view.members;
    head = &reply;
  } else {
    auto& reply = host::as_kind<RejectedMessage>(message);
    reply.reason = view.status;
    head = &reply;
  }
  head->sender = sender_;
  head->receiver = view.receiver;
  head->object = view.object;
  head->channel.name = view.channel;
  head->channel.mode = view.mode;
  head->counter = view.counter;
  head->epoch = view.epoch;
}

bool ReplyBatch::copy_fused_to(std::size_t row, Message& message) const {
  if (rows_[row].sizes[4] == 0) return false;
  const ReplyView view = (*this)[row];
  auto& info = host::as_kind<InfoMessage>(message);
  const std::string_view object = view.fused_object.empty() ? view.object : view.fused_object;
  InfoView{sender_, object, view.counter, view.epoch, view.fused_mean, view.fused_cov, view.fused_time}
      .copy_to(info);
  info.receiver = view.receiver;
  return true;
}

void Communicator::get_batch(MessageBatch& batch) {
  for (Message& message : get_messages()) batch.add(std::move(message));
}

void Communicator::send_batch(const ReplyBatch& replies) {
  std::vector<Message> messages;
  messages.reserve(replies.size());
  Message fused;
  for (std::size_t row = 0; row < replies.size(); ++row) {
    replies.copy_to(row, messages.emplace_back(std::in_place_type<GradientMessage>));
    if (replies.copy_fused_to(row, fused)) messages.push_back(fused);
  }
  send_messages(std::move(messages));
}

}  // namespace fusegrad
