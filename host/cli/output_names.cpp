#include "host/cli/output_names.hpp"

#include <algorithm>
#include <filesystem>
#include <stdexcept>

namespace fusegrad::cli {
namespace {

namespace fs = std::filesystem;

/// The shell may have pointed the standard streams at files.
fs::path as_input(const std::string& name) { return name == "-" ? "/dev/stdin" : name; }
fs::path as_output(const std::string& name) { return name == "-" ? "/dev/stdout" : name; }

bool same_file(const fs::path& a, const fs::path& b) {
  if (a.empty() || b.empty()) return false;
  std::error_code ignored;
  if (fs::exists(a, ignored)) return fs::is_regular_file(a, ignored) && fs::equivalent(a, b, ignored);
  return fs::weakly_canonical(fs::absolute(a), ignored) == fs::weakly_canonical(fs::absolute(b), ignored);
}

}  // namespace

void check_names(std::span<const std::string> inputs, std::span<const std::string> outputs) {
  if (std::ranges::count(inputs, "-") > 1)
    throw std::invalid_argument("standard input can be read only once");
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    for (const std::string& input : inputs) {
      if (!same_file(as_input(input), as_output(outputs[i]))) continue;
      throw std::invalid_argument((input == "-" ? outputs[i] : input) +
                                  " is an input, so the output needs another name");
    }
    for (const std::string& earlier : outputs.first(i)) {
      if ((earlier == "-" && outputs[i] == "-") || same_file(as_output(earlier), as_output(outputs[i])))
        throw std::invalid_argument("the results and the rejects need a file each");
    }
  }
}

}  // namespace fusegrad::cli
