/// Counts the sectors of device memory that each launch touches, for `make gpu-report`. Only the traced
/// plug-in keeps what stands in FUSEGRAD_TRACE.
#pragma once

#include <cstddef>
#include <functional>

#ifdef FUSEGRAD_TRACED
#define FUSEGRAD_TRACE(...) __VA_ARGS__
#else
#define FUSEGRAD_TRACE(...)
#endif

namespace fusegrad::emulator::trace {

struct Launch {
  const void* function;
  unsigned threads;  ///< In a block
  std::size_t shared_bytes;
  std::function<bool(const void*)> is_data;
};

/// Counts while it lives, and then prints one line.
class Watch {
 public:
  explicit Watch(Launch launch);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();
};

void access(const void* instruction, const void* address, std::size_t bytes);
void end_of_thread_turn();
void end_of_warp_turn(const void* warp);
void end_of_block();

}  // namespace fusegrad::emulator::trace
