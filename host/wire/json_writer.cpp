#include "host/wire/json_writer.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "host/wire/digits.hpp"
#include "host/wire/json_reader.hpp"

namespace fusegrad::wire {

JsonWriter::JsonWriter(std::string& out, std::string_view type) : out_(out) {
  out_.append(R"({"type":")").append(type) += '"';
}

void JsonWriter::text(std::string_view key, std::string_view value) {
  if (!is_utf8(value))
    throw std::invalid_argument("JSON needs the " + std::string(key) + " to be UTF-8 text");
  constexpr std::string_view kHex = "0123456789abcdef";
  append_key(key);
  out_ += '"';
  for (const char letter : value) {
    if (const auto code = static_cast<unsigned char>(letter); code < ' ') {
      out_.append("\\u00").append({kHex[code / 16], kHex[code % 16]});
      continue;
    }
    if (letter == '"' || letter == '\\') out_ += '\\';
    out_ += letter;
  }
  out_ += '"';
}

void JsonWriter::integer(std::string_view key, std::uint64_t value) {
  append_key(key);
  append_digits(out_, value);
}

void JsonWriter::number(std::string_view key, double value, Precision precision) {
  append_key(key);
  append_number(value, precision);
}

void JsonWriter::vector(std::string_view key, std::span<const double> values, Precision precision) {
  append_key(key);
  append_array(values, precision);
}

void JsonWriter::matrix(std::string_view key, std::span<const double> values, std::size_t dim,
                        Precision precision) {
  append_key(key);
  out_ += '[';
  for (std::size_t start = 0; dim > 0 && start < values.size(); start += dim) {
    if (start > 0) out_ += ',';
    append_array(values.subspan(start, std::min(dim, values.size() - start)), precision);
  }
  out_ += ']';
}

void JsonWriter::append_key(std::string_view key) { out_.append(",\"").append(key).append("\":"); }

void JsonWriter::append_number(double value, Precision precision) {
  if (std::isnan(value)) {
    out_ += "null";
  } else if (std::isinf(value)) {
    out_ += value > 0 ? "1e999" : "-1e999";
  } else {
    append_digits(out_, value, precision);
  }
}

void JsonWriter::append_array(std::span<const double> values, Precision precision) {
  out_ += '[';
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (i > 0) out_ += ',';
    append_number(values[i], precision);
  }
  out_ += ']';
}

}  // namespace fusegrad::wire
