/// Letting go of the interpreter's lock and taking it back, in a process that may be ending.
///
/// Once the interpreter is finalising, it ends any other thread that asks for the lock, by unwinding its
/// stack. That would abort the process at the first destructor, so such a thread waits here for the end
/// instead.
#pragma once

#include <nanobind/nanobind.h>

#include "fusegrad/context.hpp"

namespace fusegrad::python {

class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil();

 private:
  PyThreadState* state_;
};

/// For a callback, from any thread.
void call_with_gil(const std::function<void()>& work);

/// A call into the engine, without the lock. Ctrl-C ends it, and so does the interpreter's exit.
class EngineCall {
 public:
  EngineCall();
  EngineCall(const EngineCall&) = delete;
  EngineCall& operator=(const EngineCall&) = delete;
  ~EngineCall();

  /// Throws if the call must end. The engine calls this by itself.
  void check();

 private:
  std::chrono::steady_clock::time_point last_check_;
  ReleasedGil released_;
  InterruptScope scope_{[this] { check(); }};
};

/// Once, when the module is loaded.
void watch_for_exit();

}  // namespace fusegrad::python
