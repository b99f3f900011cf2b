/// In NVRTC's place.
#include <cstdio>
#include <filesystem>
#include <stdexcept>

#include <dlfcn.h>
#include <unistd.h>

#include "device.cuh"
#include "tests/emulator/controls.hpp"

namespace fusegrad::engine {

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): it is a member in the real one.
Device::Compiled Device::compile(const std::string& name) const {
  emulator::Controls& controls = *fusegrad_emulator_controls();
  controls.asked_to_compile.push_back(name);
  if (!controls.compiles) return {};

  Dl_info plugin{};
  dladdr(reinterpret_cast<void*>(&fusegrad_emulator_controls), &plugin);
  const auto file =
      std::filesystem::temp_directory_path() /
      ("fusegrad-" + std::to_string(getpid()) + '-' + std::to_string(controls.asked_to_compile.size()));
  const std::string command =
      FUSEGRAD_COMPILER " -x none '" + std::string(plugin.dli_fname) + "' -o " + file.string();
  // NOLINTNEXTLINE(bugprone-command-processor): the command comes from the build.
  std::FILE* compiler = popen(command.c_str(), "w");
  std::fprintf(compiler,
               "#include \"kernels/cuda/compiled.cuh\"\nusing namespace fusegrad::kernels;\n"
               "extern \"C\" void expression(GridArguments arguments) { %s(arguments); }\n",
               name.c_str());
  if (pclose(compiler) != 0) throw std::logic_error("g++ could not compile " + name);
  Buffer module(dlopen(file.c_str(), RTLD_NOW), [](void* handle) { dlclose(handle); });
  std::filesystem::remove(file);
  if (module == nullptr) throw std::logic_error(dlerror());
  void* function = dlsym(module.get(), "expression");
  return {std::move(module), function};
}

}  // namespace fusegrad::engine
