#pragma once

#include <array>
#include <cstddef>
#include <stdexcept>
#include <string>
#include <string_view>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace fusegrad::host {

/// Returns the text in quotes, with its control characters escaped. fmt 8, which Ubuntu 22.04 has, does that
/// only for the items of a range.
inline std::string in_quotes(std::string_view text) {
  const std::string list = fmt::format("{}", std::array{std::string(text)});
  return list.substr(1, list.size() - 2);
}

/// The start of some text from a file, fit for a message.
inline std::string excerpt(std::string_view text) {
  constexpr std::size_t kLongestQuote = 40;
  return in_quotes(text.substr(0, kLongestQuote));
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
