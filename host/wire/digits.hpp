/// Numbers as text, in any format.
#pragma once

#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

#include "fusegrad/arrays.hpp"

namespace fusegrad::wire {

/// Parses a decimal number, or `inf`, `infinity` and `nan` in any letter case.
inline std::optional<double> parse_number(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error == std::errc::invalid_argument || end != text.end()) return std::nullopt;
  if (error == std::errc::result_out_of_range)
    return std::strtod(std::string(text).c_str(), nullptr);  // 0 or ∞
  return value;
}

/// A whole number from 0 to 2⁶⁴ − 1, which may be written `7.0`, `7.0e+00` or `1e+05`. From twelve digits up
/// an exponent must not stand for any: `1.23457E+11` is what a spreadsheet leaves of a number that it has
/// rounded.
inline std::optional<std::uint64_t> parse_count(std::string_view text) {
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{}) return std::nullopt;
  std::string_view rest(end, text.end());
  if (rest.empty()) return value;
  if (const auto number = parse_number(text);
      number && *number < 1e11 && rest.find_first_of("eE") != std::string_view::npos)
    return std::trunc(*number) == *number ? std::optional(static_cast<std::uint64_t>(*number)) : std::nullopt;
  if (rest[0] != '.') return std::nullopt;
  rest.remove_prefix(1);

  std::size_t shift = 0;
  if (const std::size_t mark = rest.find_first_of("eE"); mark != std::string_view::npos) {
    const std::string_view exponent = rest.substr(mark + (rest.substr(mark + 1).starts_with('+') ? 2 : 1));
    const auto read = std::from_chars(exponent.begin(), exponent.end(), shift);
    if (read.ec != std::errc{} || read.ptr != exponent.end() || shift > mark) return std::nullopt;
    rest = rest.substr(0, mark);
  }
  if (rest.find_first_not_of('0', shift) != std::string_view::npos) return std::nullopt;
  const std::string digits = std::string(text.begin(), end).append(rest.substr(0, shift));
  const char* last = digits.data() + digits.size();
  const auto read = std::from_chars(digits.data(), last, value);
  return read.ec == std::errc{} && read.ptr == last ? std::optional(value) : std::nullopt;
}

/// The fewest digits that read back exactly.
template <class Number>
void append_digits(std::string& text, Number value) {
  std::array<char, 32> digits{};
  text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr - digits.data());
}

inline void append_digits(std::string& text, double value, Precision precision) {
  if (precision == Precision::f32) {
    append_digits(text, static_cast<float>(value));
  } else {
    append_digits(text, value);
  }
}

}  // namespace fusegrad::wire
