#include "host/io/estimate_reader.hpp"

#include <cmath>

#include "host/io/cells.hpp"
#include "host/io/csv_reader.hpp"
#include "host/io/input_error.hpp"
#include "host/io/iso_time.hpp"

namespace fusegrad::host {

std::unique_ptr<EstimateReader> EstimateReader::open(LineReader& lines, const Content& content) {
  constexpr std::string_view kSpace = " \t";
  while (lines.next()) {
    const std::string_view text = lines.text();
    const std::size_t first = text.find_first_not_of(kSpace);
    // NumPy writes a header as a comment.
    const bool has_cells = text.find_first_of(CsvReader::kSeparators) != std::string_view::npos;
    if (first == std::string_view::npos || (is_comment(text) && !has_cells)) continue;
    if (text[first] != '{' && text[first] != '[') return open_csv(lines, content);
    const std::size_t second = text.find_first_not_of(kSpace, first + 1);
    if (second == std::string_view::npos) {
      throw InputError(lines.name(), lines.number(),
                       "JSON Lines needs each object on one line; jq -c writes them so");
    }
    const bool title = text[first] == '[' && text[second] != '{' && text[second] != ']';  // As in "[Run 5]"
    return title ? open_csv(lines, content) : open_json_lines(lines, content);
  }
  throw InputError(lines.name(), "the file is empty, or has only comments");
}

std::string_view EstimateReader::id(Key key) const {
  const std::string_view id = text(key).value_or("");
  if (id.empty()) refuse(key, "an id");
  // In another encoding it would silently differ from the same id in another file.
  if (!wire::is_utf8(id))
    throw InputError(lines_.name(), line(), "this is not UTF-8 text; save it as CSV UTF-8");
  return id;
}

std::uint64_t EstimateReader::count(Key key) const {
  if (const auto value = read_count(text(key).value_or(""))) return *value;
  refuse(key, "a whole number from 0 to 2^64 - 1");
}

double EstimateReader::time_if_any() {
  const std::string_view written = text(Key::time).value_or("");
  auto value = seconds(written);
  if (!value) value = read_iso_time(written);
  return value && std::isfinite(*value) ? *value : NAN;
}

double EstimateReader::time() {
  if (const double value = time_if_any(); !std::isnan(value)) return value;
  refuse(Key::time, "seconds or an ISO 8601 time, such as 2024-03-01T09:30:00Z");
}

void EstimateReader::refuse(Key key, std::string_view expected) const {
  check_row();
  if (!text(key)) throw MalformedRow(fmt::format("{} is missing", name_of(key)));
  refuse(name_of(key), text(key).value_or(""), expected);
}

void EstimateReader::refuse(std::string_view name, std::string_view text, std::string_view expected) {
  if (text.empty()) throw MalformedRow(fmt::format("{} is empty", name));
  throw MalformedRow(fmt::format("{} is {}, not {}", name, excerpt(text), expected));
}

}  // namespace fusegrad::host
