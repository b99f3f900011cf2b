#include "host/python/gil.hpp"

#include <atomic>
#include <exception>
#include <stdexcept>
#include <thread>

#include <pthread.h>
#include <unistd.h>

namespace fusegrad::python {
namespace {

using namespace std::chrono_literals;

std::atomic<int> calls_running = 0;
std::atomic<bool> exiting = false;

/// Static objects are destroyed next, and a call may be using them.
void end_calls() {
  exiting = true;
  for (auto waited = 0ms; calls_running > 0 && waited < 2s; waited += 1ms) std::this_thread::sleep_for(1ms);
}

[[noreturn]] void wait_for_the_end() {
  for (;;) pause();
}

}  // namespace

ReleasedGil::~ReleasedGil() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    wait_for_the_end();
  }
}

void call_with_gil(const std::function<void()>& work) {
  PyGILState_STATE state{};
  try {
    state = PyGILState_Ensure();
    work();
  } catch (...) {
    if (!std::current_exception()) wait_for_the_end();  // `pthread_exit` unwinds with no C++ exception.
    PyGILState_Release(state);
    throw;
  }
  PyGILState_Release(state);
}

EngineCall::EngineCall() : last_check_(std::chrono::steady_clock::now()) { ++calls_running; }

EngineCall::~EngineCall() { --calls_running; }

void EngineCall::check() {
  if (exiting) throw std::runtime_error("the interpreter has ended");
  // Taking the lock may cost a whole turn of another thread, and only the first thread handles signals.
  if (std::chrono::steady_clock::now() - last_check_ < 50ms) return;
  if (gettid() == getpid()) {
    call_with_gil([] {
      if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
    });
  }
  last_check_ = std::chrono::steady_clock::now();
}

void watch_for_exit() {
  Py_AtExit(end_calls);
  pthread_atfork(nullptr, nullptr, [] { calls_running = 0; });
}

}  // namespace fusegrad::python
