#pragma once

#include "tests/emulator/controls.hpp"
#include "tests/support/each_backend.hpp"

namespace fusegrad::test {

/// A test that watches or starves the emulated GPU.
class Emulated : public EachBackend {
 protected:
  void SetUp() override {
    EachBackend::SetUp();
    if (IsSkipped()) return;
    gpu = reinterpret_cast<decltype(&fusegrad_emulator_controls)>(
        emulator_symbol("fusegrad_emulator_controls"))();
    *gpu = {.bytes_in_use = gpu->bytes_in_use};
  }

  void TearDown() override {
    if (gpu != nullptr) *gpu = {.bytes_in_use = gpu->bytes_in_use};
  }

  emulator::Controls* gpu = nullptr;
};

}  // namespace fusegrad::test
