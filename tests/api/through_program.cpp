// The gradient through a fusion, as a C++ user computes it. tests/python/test_front_ends.py compares it with
// the other front ends. It reads NAME.bin in a folder for each input, and writes one for each result.
#include <filesystem>
#include <fstream>

#include "fusegrad/plan.hpp"
#include "fusegrad/runtime.hpp"

namespace {

template <class T>
std::vector<T> read(const std::filesystem::path& path) {
  std::vector<T> values(file_size(path) / sizeof(T));
  std::ifstream(path, std::ios::binary)
      .read(reinterpret_cast<char*>(values.data()), static_cast<std::streamsize>(file_size(path)));
  return values;
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): an exception fails the test.
  using fusegrad::Index;
  if (argc != 2) return 2;
  std::filesystem::current_path(argv[1]);
  const auto poses = std::make_shared<const fusegrad::PoseTable>(
      3, read<Index>("pose_sender.bin"), read<double>("pose_time.bin"), read<double>("pose.bin"));
  const fusegrad::Plan plan({.name = "through",
                             .cost = fusegrad::Cost("nll"),
                             .fusion = fusegrad::Rule::information,
                             .names = {"range", "bearing"},
                             .poses = poses});
  const auto mean = read<double>("mean.bin");
  const auto target = read<double>("target.bin");
  const fusegrad::Results results = plan.run(fusegrad::Runtime(),
                                             {{"mean", {mean, {mean.size() / 2, 2}}},
                                              {"cov", read<double>("cov.bin")},
                                              {"time", read<double>("time.bin")},
                                              {"sender", read<Index>("sender.bin")},
                                              {"group", read<Index>("group.bin")},
                                              {"target_mean", {target, {target.size() / 2, 2}}}},
                                             {"mean", "cov"});
  for (const std::string name : {"grad_mean", "grad_cov"}) {
    const std::span values = results.get<double>(name);
    std::ofstream(name + ".bin", std::ios::binary)
        .write(reinterpret_cast<const char*>(values.data()),
               static_cast<std::streamsize>(values.size_bytes()));
  }
}
