#include "engine/memory/process.hpp"

#include <atomic>

#include <pthread.h>

namespace fusegrad::engine {
namespace {

// This lock prefers readers, so that a thread with one mutex can take a second while a fork waits.
pthread_rwlock_t fork_gate = PTHREAD_RWLOCK_INITIALIZER;
std::atomic<bool> pool_started = false;
std::atomic<bool> pool_lost = false;

[[maybe_unused]] const int kForkHandlers =
    pthread_atfork([] { pthread_rwlock_wrlock(&fork_gate); }, [] { pthread_rwlock_unlock(&fork_gate); },
                   [] {
                     pthread_rwlock_init(&fork_gate, nullptr);
                     pool_lost = pool_started.load();
                   });

}  // namespace

void ForkSafeMutex::lock() {
  pthread_rwlock_rdlock(&fork_gate);
  mutex_.lock();
}

void ForkSafeMutex::unlock() {
  mutex_.unlock();
  pthread_rwlock_unlock(&fork_gate);
}

bool may_use_threads() {
  if (!pool_started) pool_started = true;
  return !pool_lost;
}

}  // namespace fusegrad::engine
