#pragma once

#include <cstddef>
#include <functional>
#include <utility>

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>

#include "tests/emulator/sanitizers.hpp"

namespace fusegrad::emulator {

/// A stack that the sanitizers know of. To the thread sanitizer it is a thread, and a switch orders nothing.
class Fibre {
 public:
  /// `life` never returns.
  explicit Fibre(void (*life)())
      : own_(std::allocator_arg, boost::context::preallocated(stack_.sp, stack_.size, stack_), allocator(),
             [this, life](boost::context::fiber&& scheduler) {
               FUSEGRAD_ASAN(__sanitizer_finish_switch_fiber(nullptr, &other_stack_, &other_stack_bytes_);)
               scheduler_ = std::move(scheduler);
               life();
               return std::move(scheduler_);
             }) {}

  void resume() {
    FUSEGRAD_ASAN(void* saved = nullptr; __sanitizer_start_switch_fiber(
                      &saved, static_cast<char*>(stack_.sp) - stack_.size, stack_.size);)
    FUSEGRAD_TSAN(other_thread_ = __tsan_get_current_fiber();
                  __tsan_switch_to_fiber(thread_, __tsan_switch_to_fiber_no_sync);)
    own_ = std::move(own_).resume();
    FUSEGRAD_ASAN(__sanitizer_finish_switch_fiber(saved, nullptr, nullptr);)
  }

  void suspend() {
    FUSEGRAD_ASAN(void* saved = nullptr;
                  __sanitizer_start_switch_fiber(&saved, other_stack_, other_stack_bytes_);)
    FUSEGRAD_TSAN(__tsan_switch_to_fiber(other_thread_, __tsan_switch_to_fiber_no_sync);)
    scheduler_ = std::move(scheduler_).resume();
    FUSEGRAD_ASAN(__sanitizer_finish_switch_fiber(saved, &other_stack_, &other_stack_bytes_);)
  }

 private:
  static boost::context::protected_fixedsize_stack allocator() { return {std::size_t{1} << 20}; }

  boost::context::stack_context stack_ = allocator().allocate();
  boost::context::fiber own_;
  boost::context::fiber scheduler_;
  FUSEGRAD_ASAN(const void* other_stack_ = nullptr; std::size_t other_stack_bytes_ = 0;)
  FUSEGRAD_TSAN(void* thread_ = __tsan_create_fiber(0); void* other_thread_ = nullptr;)
};

}  // namespace fusegrad::emulator
