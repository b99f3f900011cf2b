#pragma once

#include <cstddef>
#include <new>
#include <span>
#include <vector>

#include "engine/backend.hpp"

namespace fusegrad::engine {

/// The arrays of one call, where its back end can reach them: as they are for a back end on the host,
/// and copied for one on a device.
class Workspace {
 public:
  explicit Workspace(const Backend& backend) : device_(backend.device_memory()) {}

  /// Null for an empty array.
  template <class T>
  const T* input(std::span<const T> values) {
    if (values.empty()) return nullptr;
    if (device_ == nullptr) return values.data();
    T* copy = scratch<T>(values.size());
    device_->upload(copy, values.data(), values.size_bytes());
    return copy;
  }

  /// What is written there is in `values` after `finish`. Null for an empty array.
  template <class T>
  T* output(std::vector<T>& values) {
    if (values.empty()) return nullptr;
    if (device_ == nullptr) return values.data();
    T* copy = scratch<T>(values.size());
    downloads_.push_back({.to = values.data(), .from = copy, .bytes = values.size() * sizeof(T)});
    return copy;
  }

  /// Uninitialised, and null if `count` is 0.
  template <class T>
  T* scratch(std::size_t count) {
    if (count == 0) return nullptr;
    const std::size_t bytes = count * sizeof(T);
    buffers_.push_back(device_ != nullptr ? device_->allocate(bytes) : allocate_on_host(bytes));
    return static_cast<T*>(buffers_.back().get());
  }

  /// The back end's `values` where the host can read them. It waits for the work queued so far.
  template <class T>
  std::span<const T> fetch(const T* values, std::size_t count) {
    if (device_ == nullptr) return {values, count};
    void* copy = buffers_.emplace_back(allocate_on_host(count * sizeof(T))).get();
    device_->download(copy, values, count * sizeof(T));
    return {static_cast<const T*>(copy), count};
  }

  void finish() {
    for (const Download& download : downloads_) device_->download(download.to, download.from, download.bytes);
  }

 private:
  struct Download {
    void* to;
    const void* from;
    std::size_t bytes;
  };

  static Buffer allocate_on_host(std::size_t bytes) {
    static constexpr std::align_val_t kWidestRegister{64};
    return {::operator new(bytes, kWidestRegister),
            [](void* memory) { ::operator delete(memory, kWidestRegister); }};
  }

  const DeviceMemory* device_;
  std::vector<Buffer> buffers_;
  std::vector<Download> downloads_;
};

}  // namespace fusegrad::engine
