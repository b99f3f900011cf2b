/// What the engine must do to share a process with a host that forks, and that wants to stop a long call.
#pragma once

#include <functional>
#include <mutex>

namespace fusegrad::engine {

/// A fork waits until nobody holds one, since the child would have no thread to unlock it. So it must not be
/// held while a user's function runs.
class ForkSafeMutex {
 public:
  void lock();
  void unlock();

 private:
  std::mutex mutex_;
};

/// Call before each use of the thread pool. It is false in a child whose parent had started the pool: those
/// threads are gone, and may have left locks behind.
bool may_use_threads();

/// The check of this thread's innermost `InterruptScope`, or null.
inline thread_local const std::function<void()>* interrupt_check = nullptr;

inline void check_for_interrupt() {
  if (interrupt_check != nullptr) (*interrupt_check)();
}

}  // namespace fusegrad::engine
