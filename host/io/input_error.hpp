#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>
#include <string_view>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace fusegrad::host {

/// The start of some text from a file, fit for a message.
inline std::string excerpt(std::string_view text) {
  constexpr std::size_t kLongestQuote = 40;
  return fmt::format("{:?}", std::string(text.substr(0, kLongestQuote)));
}

/// A file that cannot be used at all.
class InputError : public std::runtime_error {
 public:
  InputError(std::string_view file, std::string_view cause)
      : runtime_error(fmt::format("{}: {}", file, cause)) {}
  /// Line 0 is the header of columns in memory, which has no number.
  InputError(std::string_view file, std::size_t line, std::string_view cause)
      : InputError(line > 0 ? fmt::format("{}:{}", file, line) : std::string(file), cause) {}
};

}  // namespace fusegrad::host
