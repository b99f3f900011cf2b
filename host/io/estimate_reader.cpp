#include "host/io/estimate_reader.hpp"

#include <cmath>

#include "host/io/cells.hpp"
#include "host/io/input_error.hpp"

namespace fusegrad::host {

std::unique_ptr<EstimateReader> EstimateReader::open(Input& input, const Content& content) {
  LineReader* lines = input.json_lines();
  return lines != nullptr ? open_json_lines(*lines, content) : open_table(input, content);
}

void EstimateReader::require_each_row(const std::function<void()>& visit) {
  try {
    for_each_row(visit);
  } catch (const MalformedRow& fault) {
    throw InputError(name_, line(), fault.what());
  }
}

std::string_view EstimateReader::id(Key key) const {
  const std::string_view id = text(key).value_or("");
  if (id.empty()) refuse(key, "an id");
  // In another encoding it would silently differ from the same id in another file.
  if (!wire::is_utf8(id)) throw InputError(name_, line(), "this is not UTF-8 text; save it as CSV UTF-8");
  return key == Key::scene ? read_scene(id) : id;
}

std::uint64_t EstimateReader::count(Key key) const {
  if (const auto value = read_count(text(key).value_or(""))) return *value;
  refuse(key, "a whole number from 0 to 2^64 - 1");
}

double EstimateReader::time_if_any() {
  auto value = seconds();
  if (value && has_plain_times()) value = reading().seconds_of(*value);
  if (!value) value = read_iso_time(text(Key::time).value_or(""));
  return value && std::isfinite(*value) ? *value : NAN;
}

double EstimateReader::time() {
  if (const double value = time_if_any(); !std::isnan(value)) return value;
  refuse(Key::time, "seconds or an ISO 8601 time, such as 2024-03-01T09:30:00Z");
}

void EstimateReader::refuse(Key key, std::string_view expected) const {
  check_row();
  if (!text(key)) throw MalformedRow(fmt::format("{} is missing", name_of(key)));
  throw MalformedRow(unreadable(name_of(key), text(key).value_or(""), expected));
}

void EstimateReader::close_gaps(Estimate& estimate) {
  if (!content_.targets && reading().options().zero_is_unmeasured)
    take_zeros_as_unmeasured(estimate.cov, estimate.mean.size());
  if (const std::string* cause = gaps_.close(estimate)) throw MalformedRow(*cause);
}

std::string unreadable(std::string_view name, std::string_view text, std::string_view expected) {
  if (text.empty()) return fmt::format("{} is empty", name);
  return fmt::format("{} is {}, not {}", name, excerpt(text), expected);
}

std::string unreadable_number(std::string_view name, std::string_view text) {
  return unreadable(name, text, "a number written like the file's others");
}

}  // namespace fusegrad::host
