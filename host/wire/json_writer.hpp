#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "fusegrad/arrays.hpp"

namespace fusegrad::wire {

/// Appends one JSON object to a text, key by key. JSON has no word for ∞ or NaN, so they are written `1e999`,
/// which overflows to ∞ when it is read, and `null`.
class JsonWriter {
 public:
  JsonWriter(std::string& out, std::string_view type);

  /// Throws `std::invalid_argument` unless the value is UTF-8.
  void text(std::string_view key, std::string_view value);
  void integer(std::string_view key, std::uint64_t value);
  void number(std::string_view key, double value, Precision precision);
  void vector(std::string_view key, std::span<const double> values, Precision precision);

  /// As rows of `dim` numbers.
  void matrix(std::string_view key, std::span<const double> values, std::size_t dim, Precision precision);

  void close() { out_ += '}'; }

 private:
  void append_key(std::string_view key);
  void append_number(double value, Precision precision);
  void append_array(std::span<const double> values, Precision precision);

  std::string& out_;
};

}  // namespace fusegrad::wire
