#include "engine/memory/workspace.hpp"

#include <cstring>

namespace fusegrad::engine {
namespace {

/// Calls `copy(offset in the whole array, offset in the part, bytes)` until the part is covered.
template <class Copy>
void each_stretch(const Part& part, std::size_t row_bytes, const Copy& copy) {
  if (part.list == nullptr) return copy(part.first * row_bytes, 0, part.count * row_bytes);
  for (Index row = 0; row < part.count; ++row) copy(part.list[row] * row_bytes, row * row_bytes, row_bytes);
}

}  // namespace

bool Workspace::needs_staging(const void* values, const Part& part) const {
  return !gpu_->is_pinned(values) || part.list != nullptr;
}

void* Workspace::allocate(std::size_t bytes) {
  return queue_ ? queue_->allocate(bytes) : held().buffers.emplace_back(allocate_on_host(bytes)).get();
}

const void* Workspace::upload_once(const void* values, std::size_t row_bytes, const Part& part) {
  for (const Upload& earlier : held().uploads) {
    if (earlier.from == values && earlier.row_bytes == row_bytes && earlier.part == part) return earlier.copy;
  }
  return held().uploads.emplace_back(Upload{values, row_bytes, part, upload(values, row_bytes, part)}).copy;
}

void* Workspace::download_later(void* values, std::size_t row_bytes, const Part& part) {
  void* copy = scratch<std::byte>(part.count * row_bytes);
  held().downloads.push_back({.to = values, .from = copy, .row_bytes = row_bytes, .part = part});
  return copy;
}

const void* Workspace::upload(const void* values, std::size_t row_bytes, const Part& part) {
  const std::size_t bytes = part.count * row_bytes;
  const auto* whole = static_cast<const std::byte*>(values);
  const std::byte* from = whole + part.first * row_bytes;
  void* copy = queue_->allocate(bytes);
  if (needs_staging(values, part)) {
    auto* staged = static_cast<std::byte*>(queue_->allocate_pinned(bytes));
    each_stretch(part, row_bytes, [&](std::size_t outer, std::size_t inner, std::size_t size) {
      std::memcpy(staged + inner, whole + outer, size);
    });
    from = staged;
  }
  queue_->upload(copy, from, bytes);
  return copy;
}

void Workspace::write(void* to, const void* from, std::size_t bytes) {
  if (bytes == 0) return;
  if (queue_) return queue_->write(to, from, bytes);
  std::memcpy(to, from, bytes);
}

void Workspace::send_back() {
  for (auto& [to, from, row_bytes, part, staged] : held().downloads) {
    const std::size_t bytes = part.count * row_bytes;
    if (needs_staging(to, part)) staged = static_cast<std::byte*>(queue_->allocate_pinned(bytes));
    queue_->download(staged != nullptr ? staged : static_cast<std::byte*>(to) + part.first * row_bytes, from,
                     bytes);
  }
}

void Workspace::finish() {
  if (!stages_) return;
  queue_->wait();
  for (const Download& download : held().downloads) {
    if (download.staged == nullptr) continue;
    each_stretch(download.part, download.row_bytes,
                 [&](std::size_t outer, std::size_t inner, std::size_t size) {
                   std::memcpy(static_cast<std::byte*>(download.to) + outer, download.staged + inner, size);
                 });
  }
}

}  // namespace fusegrad::engine
