#include <cmath>
#include <utility>

#include "fusegrad/batches.hpp"
#include "host/arrays/array_rows.hpp"

namespace fusegrad {

Ragged::Ragged(std::vector<double> values, std::size_t rows, std::size_t width)
    : values_(std::move(values)), rows_(rows), width_(width) {}

void Ragged::push_other(std::span<const double> row) {
  if (rows_ == 0) width_ = row.size();
  if (is_uniform() && row.size() != width_) {
    while (ends_.size() < rows_) ends_.push_back((ends_.size() + 1) * width_);
  }
  ++rows_;
  if (!row.empty()) values_.insert(values_.end(), row.begin(), row.end());
  if (!is_uniform()) ends_.push_back(values_.size());
}

void Ragged::append(std::span<const double> values, std::size_t rows) {
  if (rows == 0) return;
  const std::size_t width = values.size() / rows;
  push_back(values.first(width));
  rows_ += rows - 1;
  values_.insert(values_.end(), values.begin() + static_cast<std::ptrdiff_t>(width), values.end());
  while (!is_uniform() && ends_.size() < rows_) ends_.push_back(ends_.back() + width);
}

void Ragged::reserve(std::size_t numbers) { host::reserve_columns(numbers, values_); }

void Ragged::truncate(std::size_t rows) {
  rows_ = rows;
  if (!is_uniform()) ends_.resize(rows);
  values_.resize(is_uniform() ? rows * width_ : ends_.back());
}

Ragged Ragged::subset(std::span<const Index> rows) const {
  if (is_uniform()) return {host::picked(values_, width_, rows), rows.size(), width_};
  Ragged some;
  for (const Index row : rows) some.push_back((*this)[row]);
  return some;
}

void MessageBatch::add(const InfoView& info) {
  if (!info.names.empty()) {
    names.resize(size(), -1);
    names.push_back(name_lists.number(info.names));
  }
  sender.push_back(senders.number(info.sender));
  object.push_back(objects.number(info.object));
  counter.push_back(info.counter);
  epoch.push_back(info.epoch);
  time.push_back(info.time && std::isnan(*info.time) ? INFINITY : info.time.value_or(NAN));
  mean.push_back(info.mean);
  cov.push_back(info.cov);
  pose.push_back(info.pose);
  pose_cov.push_back(info.pose_cov);
}

void MessageBatch::add(Message message) {
  if (const auto* info = std::get_if<InfoMessage>(&message)) return add(InfoView::of(*info));
  others.push_back(std::move(message));
}

InfoView MessageBatch::operator[](std::size_t row) const {
  return {senders[sender[row]],
          objects[object[row]],
          counter[row],
          epoch[row],
          mean[row],
          cov[row],
          std::isnan(time[row]) ? std::nullopt : std::optional(time[row]),
          pose[row],
          pose_cov[row],
          row < names.size() && names[row] >= 0 ? name_lists[names[row]] : std::string_view()};
}

std::size_t MessageBatch::bytes() const {
  constexpr std::size_t kRowBytes = 64;
  return size() * kRowBytes + senders.bytes() + objects.bytes() + name_lists.bytes() +
         sizeof(double) *
             (mean.values().size() + cov.values().size() + pose.values().size() + pose_cov.values().size());
}

void MessageBatch::truncate(std::size_t rows) {
  rows = std::min(rows, size());
  const auto cut = [rows](auto&... columns) { (columns.resize(std::min(rows, columns.size())), ...); };
  cut(sender, object, scene, counter, epoch, rank, time, names);
  for (Ragged* column : {&mean, &cov, &pose, &pose_cov}) column->truncate(rows);
  if (rows > 0) return;
  for (Numbering* ids : {&senders, &objects, &scenes, &name_lists}) ids->clear();
}

void MessageBatch::keep(std::span<const Index> rows) {
  const auto pick = [rows](auto&... columns) { ((columns = host::picked(columns, 1, rows)), ...); };
  if (!names.empty()) names.resize(size(), -1);
  pick(sender, object, scene, counter, epoch, rank, time, names);
  for (Ragged* column : {&mean, &cov, &pose, &pose_cov}) *column = column->subset(rows);
}

}  // namespace fusegrad
