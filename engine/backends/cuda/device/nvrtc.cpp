#include "nvrtc.hpp"

#include <algorithm>
#include <array>
#include <iterator>
#include <memory>
#include <vector>

#include <nvrtc.h>

#include "kernels/jobs.hpp"
#include "libraries.cuh"

#define FUSEGRAD_NVRTC(function) FUSEGRAD_FUNCTION(nvrtc_library(), function)

namespace fusegrad::engine {
namespace {

struct Header {
  const char* name;
  const char* text;
};

constexpr Header kHeaders[] = {
#include "nvrtc_headers.inc"
};

/// Null if it is not installed.
void* nvrtc_library() {
  static void* const kLibrary = dlopen("libnvrtc.so." FUSEGRAD_CUDA_MAJOR, RTLD_NOW | RTLD_LOCAL);
  return kLibrary;
}

void check(nvrtcResult result) {
  if (result != NVRTC_SUCCESS)
    throw GpuFailure(std::string("NVRTC has failed: ") + FUSEGRAD_NVRTC(nvrtcGetErrorString)(result));
}

std::string read(nvrtcProgram program, const auto& get_size, const auto& get) {
  std::size_t size = 0;
  check(get_size(program, &size));
  std::string bytes(size, '\0');
  check(get(program, bytes.data()));
  return bytes;
}

}  // namespace

bool has_nvrtc_for(int capability) {
  if (nvrtc_library() == nullptr) return false;
  int count = 0;
  check(FUSEGRAD_NVRTC(nvrtcGetNumSupportedArchs)(&count));
  std::vector<int> known(count);
  check(FUSEGRAD_NVRTC(nvrtcGetSupportedArchs)(known.data()));
  return std::ranges::count(known, capability) > 0;
}

Cubin compile_cubin(const std::string& function, int capability) {
  if (!has_nvrtc_for(capability)) return {};
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const Header& header : kHeaders) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  const std::string source =
      "#include \"kernels/cuda/compiled.cuh\"\nusing namespace "
      "fusegrad::kernels;\nstatic_assert(sizeof(MapJob) == " +
      std::to_string(sizeof(kernels::MapJob)) + ");\n";
  nvrtcProgram program = nullptr;
  check(FUSEGRAD_NVRTC(nvrtcCreateProgram)(&program, source.c_str(), "expression.cu", std::size(kHeaders),
                                           texts.data(), names.data()));
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(
      &program, FUSEGRAD_NVRTC(nvrtcDestroyProgram));
  check(FUSEGRAD_NVRTC(nvrtcAddNameExpression)(program, function.c_str()));
  const std::string card = "--gpu-architecture=sm_" + std::to_string(capability);
  // Without fused products, a gradient has the same bits whichever others are wanted.
  const std::array options{"--std=c++20", "--fmad=false", "--device-as-default-execution-space",
                           card.c_str()};
  const nvrtcResult result = FUSEGRAD_NVRTC(nvrtcCompileProgram)(program, options.size(), options.data());
  if (result == NVRTC_ERROR_BUILTIN_OPERATION_FAILURE) return {};  // NVRTC's builtins library is missing.
  if (result != NVRTC_SUCCESS) {
    throw GpuFailure(
        "NVRTC could not compile an expression; with FUSEGRAD_NVRTC=0 it is interpreted. " +
        read(program, FUSEGRAD_NVRTC(nvrtcGetProgramLogSize), FUSEGRAD_NVRTC(nvrtcGetProgramLog)));
  }
  const char* symbol = nullptr;
  check(FUSEGRAD_NVRTC(nvrtcGetLoweredName)(program, function.c_str(), &symbol));
  return {read(program, FUSEGRAD_NVRTC(nvrtcGetCUBINSize), FUSEGRAD_NVRTC(nvrtcGetCUBIN)), symbol};
}

}  // namespace fusegrad::engine
