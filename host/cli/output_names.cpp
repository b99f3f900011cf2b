#include <algorithm>
#include <array>
#include <filesystem>
#include <stdexcept>

#include <boost/algorithm/string/predicate.hpp>

#include "host/cli/batch_flags.hpp"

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

/// Other programs go by a file's ending, and would fail on text under such a name.
void refuse_binary_ending(const std::string& name) {
  constexpr const char* kTable = "; write NAME.csv, or make the table in Python";
  constexpr const char* kPacked = "; write to standard output, and pipe that into the compressor";
  constexpr std::array<std::array<const char*, 3>, 11> kEndings{{{".parquet", "Parquet", kTable},
                                                                 {".pq", "Parquet", kTable},
                                                                 {".arrow", "Arrow", kTable},
                                                                 {".feather", "Arrow", kTable},
                                                                 {".xlsx", "a spreadsheet", kTable},
                                                                 {".gz", "gzip", kPacked},
                                                                 {".zst", "zstd", kPacked},
                                                                 {".bz2", "bzip2", kPacked},
                                                                 {".xz", "xz", kPacked},
                                                                 {".lz4", "LZ4", kPacked},
                                                                 {".zip", "zip", kPacked}}};
  for (const auto& [ending, format, advice] : kEndings) {
    if (boost::iends_with(name, ending))
      throw std::invalid_argument(name + " is a name for " + format + ", which fusegrad does not write" +
                                  advice);
  }
}

}  // namespace

void check_names(std::span<const std::string> inputs, std::span<const std::string> outputs) {
  if (std::ranges::count(inputs, "-") > 1)
    throw std::invalid_argument("standard input can be read only once");
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    refuse_binary_ending(outputs[i]);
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
