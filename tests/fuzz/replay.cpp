/// Stands in for libFuzzer: gives a target each file of a folder, whole and cut off at every byte.
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <vector>

#include "fuzz.hpp"

int main(int argc, char** argv) {
  fusegrad::fuzz::require(argc == 2 && !std::filesystem::is_empty(argv[1]),
                          "the argument is a folder of inputs");
  for (const auto& entry : std::filesystem::directory_iterator(argv[1])) {
    std::fprintf(stderr, "%s\n", entry.path().c_str());
    std::ifstream file(entry.path(), std::ios::binary);
    const std::vector<std::uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
    for (auto end = bytes.begin(); end != bytes.end();) {
      const std::vector<std::uint8_t> start(bytes.begin(),
                                            ++end);  // A copy, so that a sanitizer sees its end
      LLVMFuzzerTestOneInput(start.data(), start.size());
    }
  }
}
