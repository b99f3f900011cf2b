/// The emulator is worth something only if it catches what a GPU would punish.
#include "device.cuh"

#include <array>
#include <cmath>
#include <stdexcept>

#include <gtest/gtest.h>

namespace fusegrad::engine {
namespace {

constexpr unsigned kCount = 6;

__global__ void number_threads(double* out) {
  const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
  out[thread] = thread;
}

class Emulator : public testing::Test {
 protected:
  ~Emulator() override { Device::release(memory); }

  [[nodiscard]] std::array<double, kCount> contents() const {
    std::array<double, kCount> values{};
    Device::download(values.data(), memory, sizeof values);
    return values;
  }

  double* memory = static_cast<double*>(Device::allocate(kCount * sizeof(double)));
};

TEST_F(Emulator, RunsEveryThreadOfEveryBlock) {
  Device::launch(number_threads, 2, 3, memory);
  EXPECT_EQ(contents(), (std::array<double, kCount>{0, 1, 2, 3, 4, 5}));
}

TEST_F(Emulator, StartsMemoryAsNan) {
  for (const double value : contents()) EXPECT_TRUE(std::isnan(value));
}

TEST_F(Emulator, CatchesAHostReadOfDeviceMemory) {
  EXPECT_DEATH(static_cast<void>(*static_cast<volatile double*>(memory)), "");
}

TEST_F(Emulator, CatchesAWritePastTheEnd) {
  const auto overrun = [this] {
    Device::launch(number_threads, 1, kCount + 1, memory);
    return contents();
  };
  EXPECT_DEATH(overrun(), "");
}

TEST_F(Emulator, RefusesALaunchThatNoGpuTakes) {
  EXPECT_THROW(Device::launch(number_threads, 0, 32, memory), std::logic_error);
  EXPECT_THROW(Device::launch(number_threads, 1, 1025, memory), std::logic_error);
}

}  // namespace
}  // namespace fusegrad::engine
