#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "engine/backends/cuda/pool.cuh"
#include "kernels/cuda/tuning.hpp"

namespace fusegrad::engine::cuda {
namespace {

/// Bytes that travel as a kernel's argument, which CUDA copies at the launch.
struct Parcel {
  static constexpr std::size_t kSize = 2048;
  unsigned char bytes[kSize];
};

__global__ void deliver(const __grid_constant__ Parcel parcel, unsigned char* const to,
                        const std::size_t count) {
  for (std::size_t k = threadIdx.x; k < count; k += blockDim.x) to[k] = parcel.bytes[k];
}

/// Blocks in a few sizes for each power of two, so that calls of about one size share them.
class Shelf {
 public:
  template <class Allocate>
  void* take(std::size_t bytes, const Allocate& allocate) {
    const std::size_t step = std::max<std::size_t>(std::bit_floor(bytes) / 4, 256);
    const std::size_t size = (bytes / step + 1) * step;
    auto block = free_.lower_bound(size);
    if (block == free_.end()) block = free_.emplace(size, allocate(size));
    return taken_.insert(free_.extract(block))->second.get();
  }

  void put_back() { free_.merge(taken_); }
  void trim() { free_.clear(); }

 private:
  std::multimap<std::size_t, Buffer> free_;
  std::multimap<std::size_t, Buffer> taken_;
};

/// What every queue does on its stream.
class StreamQueue : public Queue {
 public:
  StreamQueue(const Device& device, void* stream) : device_(device), stream_(stream) {}
  StreamQueue(const StreamQueue&) = delete;
  StreamQueue& operator=(const StreamQueue&) = delete;

  [[nodiscard]] void* stream() const override { return stream_; }

  void upload(void* to, const void* from, std::size_t bytes) override {
    device_.upload(stream(), to, from, bytes);
  }
  void download(void* to, const void* from, std::size_t bytes) override {
    device_.download(stream(), to, from, bytes);
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    device_.copy(stream(), to, from, bytes);
  }

  void write(void* to, const void* from, std::size_t bytes) override {
    for (std::size_t done = 0; done < bytes; done += Parcel::kSize) {
      const std::size_t count = std::min(bytes - done, Parcel::kSize);
      Parcel parcel{};
      std::memcpy(parcel.bytes, static_cast<const unsigned char*>(from) + done, count);
      device_.launch(stream(), deliver, 1, {kernels::tuning::kCopyThreads}, 0, parcel,
                     static_cast<unsigned char*>(to) + done, count);
    }
  }

 protected:
  const Device& device_;

 private:
  void* stream_;
};

/// A graph may be replayed at any time, so it cannot borrow from the pool. It allocates and frees its scratch
/// memory itself.
class Capture final : public StreamQueue {
 public:
  using StreamQueue::StreamQueue;

  [[nodiscard]] void* allocate(std::size_t bytes) override {
    return blocks_.emplace_back(device_.allocate_in_graph(stream(), bytes)).get();
  }

  [[nodiscard]] void* allocate_pinned(std::size_t /*bytes*/) override { refuse(); }
  void wait() override { refuse(); }

 private:
  [[noreturn]] static void refuse() {
    throw std::invalid_argument(
        "this call has to wait for the GPU, which a stream that is being captured into a CUDA graph cannot; "
        "make "
        "it outside the capture");
  }

  std::vector<Buffer> blocks_;
};

}  // namespace

/// What one queue borrows.
struct Pool::Kit {
  Buffer own_stream;
  Buffer done;  ///< An event after the last work that used its memory
  void* last_stream = nullptr;
  bool lent = false;
  Shelf memory{};
  Shelf pinned{};
  std::map<std::string, Buffer> constants{};  ///< By their bytes
};

class Pool::Loan final : public StreamQueue {
 public:
  Loan(const Pool& pool, Kit& kit) : StreamQueue(pool.device_, kit.last_stream), pool_(pool), kit_(kit) {}
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;

  ~Loan() override {
    try {
      device_.record(stream(), kit_.done.get());
      if (stream() == kit_.own_stream.get()) wait();
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch)
      // A GPU that has failed fails the next call too.
    }
    kit_.memory.put_back();
    kit_.pinned.put_back();
    const std::scoped_lock lock(pool_.mutex_);
    kit_.lent = false;
  }

  [[nodiscard]] void* allocate(std::size_t bytes) override {
    void* block = kit_.memory.take(bytes, [this](std::size_t size) { return new_block(size); });
    device_.reuse(stream(), block, bytes);
    return block;
  }

  [[nodiscard]] void* allocate_pinned(std::size_t bytes) override {
    return kit_.pinned.take(bytes, [this](std::size_t size) { return device_.allocate_pinned(size); });
  }

  [[nodiscard]] const void* recall(const void* from, std::size_t bytes) override {
    constexpr std::size_t kMostConstants = 64;
    std::string key(static_cast<const char*>(from), bytes);
    if (const auto known = kit_.constants.find(key); known != kit_.constants.end())
      return known->second.get();
    if (bytes > Parcel::kSize || kit_.constants.size() == kMostConstants) return Queue::recall(from, bytes);
    Buffer copy = new_block(bytes);
    write(copy.get(), from, bytes);
    return kit_.constants.emplace(std::move(key), std::move(copy)).first->second.get();
  }

  void wait() override { device_.synchronise(stream()); }

 private:
  [[nodiscard]] Buffer new_block(std::size_t bytes) const {
    // A chunk on the pool's own stream can shrink instead of trimming the pool.
    if (stream() == kit_.own_stream.get()) return device_.allocate(bytes);
    return pool_.allocate(bytes);
  }

  const Pool& pool_;
  Kit& kit_;
};

Pool::Pool(const Device& device) : device_(device) {}

Pool::~Pool() = default;

/// A kit that a caller's stream is still using suits only that stream. The event is awaited even then, since
/// a handle does not always name the same stream.
std::unique_ptr<Queue> Pool::queue(std::optional<void*> stream) const {
  if (stream && device_.is_capturing(*stream)) return std::make_unique<Capture>(device_, *stream);
  const std::scoped_lock lock(mutex_);
  auto kit = std::ranges::find_if(kits_, [&](const Kit& one) {
    return !one.lent && (one.last_stream == stream || device_.has_happened(one.done.get()));
  });
  if (kit == kits_.end())
    kit = kits_.insert(kit, {.own_stream = device_.make_stream(), .done = device_.make_event()});
  kit->last_stream = stream.value_or(kit->own_stream.get());
  device_.wait_for(kit->last_stream, kit->done.get());
  auto loan = std::make_unique<Loan>(*this, *kit);
  kit->lent = true;
  return loan;
}

Buffer Pool::allocate(std::size_t bytes) const {
  try {
    return device_.allocate(bytes);
  } catch (const OutOfMemory&) {
    trim();
    return device_.allocate(bytes);
  }
}

void Pool::trim() const {
  const std::scoped_lock lock(mutex_);
  for (Kit& kit : kits_) {
    if (kit.lent) continue;
    kit.memory.trim();
    kit.pinned.trim();
    kit.constants.clear();
  }
}

}  // namespace fusegrad::engine::cuda
