#include "device.cuh"

#include <algorithm>
#include <cstring>
#include <map>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

#include <sys/mman.h>
#include <unistd.h>

#include "engine/backends/dense/dense.hpp"

namespace fusegrad::engine {
namespace {

constexpr unsigned kMostThreadsPerBlock = 1024;
constexpr std::size_t kAlignment = 8;

struct Launch {
  unsigned blocks;
  unsigned threads;
  std::function<void()> thread;
};

struct Allocation {
  std::span<std::byte> pages;  ///< One more page follows them, as a guard.
  std::size_t bytes;
};

// Like the real one, the emulator gives each host thread a stream of its own.
thread_local std::vector<Launch> launches;
thread_local std::map<const void*, Allocation> allocations;

std::size_t page_size() { return sysconf(_SC_PAGESIZE); }

std::size_t round_up(std::size_t bytes, std::size_t unit) { return (bytes + unit - 1) / unit * unit; }

void protect_all(int protection) {
  for (const auto& [start, allocation] : allocations) {
    mprotect(allocation.pages.data(), allocation.pages.size(), protection);
  }
}

void check_on_device(const void* memory, std::size_t bytes) {
  const auto found = allocations.find(memory);
  if (found == allocations.end() || found->second.bytes < bytes) {
    throw std::logic_error("the emulator was asked to copy what is not in one device allocation");
  }
}

}  // namespace

Device::Access::Access() {
  protect_all(PROT_READ | PROT_WRITE);
  for (const Launch& launch : std::exchange(launches, {})) {
    blockDim.x = launch.threads;
    for (blockIdx.x = launch.blocks; blockIdx.x-- > 0;) {
      for (threadIdx.x = launch.threads; threadIdx.x-- > 0;) launch.thread();
    }
  }
}

Device::Access::~Access() { protect_all(PROT_NONE); }

void* Device::allocate(std::size_t bytes) {
  const std::size_t size = round_up(bytes, page_size());
  void* mapping = mmap(nullptr, size + page_size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::runtime_error("the emulator is out of memory");
  const std::span pages(static_cast<std::byte*>(mapping), size);
  mprotect(mapping, size, PROT_WRITE);
  std::ranges::fill(pages, std::byte{0xff});
  mprotect(mapping, size, PROT_NONE);
  void* start = pages.last(round_up(bytes, kAlignment)).data();
  allocations.emplace(start, Allocation{.pages = pages, .bytes = bytes});
  return start;
}

void Device::release(void* memory) noexcept {
  const Access access;
  const std::span pages = allocations.extract(memory).mapped().pages;
  munmap(pages.data(), pages.size() + page_size());
}

void Device::upload(void* to, const void* from, std::size_t bytes) {
  check_on_device(to, bytes);
  const Access access;
  std::memcpy(to, from, bytes);
}

void Device::download(void* to, const void* from, std::size_t bytes) {
  check_on_device(from, bytes);
  const Access access;
  std::memcpy(to, from, bytes);
}

bool Device::potrf(int dim, double* a) {
  const Access access;
  return eigen_dense().factorise(dim, a);
}

void Device::trsm(int dim, const double* lower, double* b) {
  const Access access;
  eigen_dense().divide(dim, lower, b);
}

void Device::gemm(int dim, const double* a, const double* b, double* c) {
  const Access access;
  eigen_dense().multiply(dim, a, b, c);
}

void Device::queue(unsigned blocks, unsigned threads, std::function<void()> thread) {
  if (blocks == 0 || threads == 0 || threads > kMostThreadsPerBlock) {
    throw std::logic_error("no GPU takes a launch of this shape");
  }
  launches.push_back({.blocks = blocks, .threads = threads, .thread = std::move(thread)});
}

}  // namespace fusegrad::engine
