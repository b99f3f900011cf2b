#include <chrono>
#include <cstring>
#include <ctime>
#include <initializer_list>
#include <string>

#include "host/io/cells.hpp"
#include "host/wire/digits.hpp"

namespace fusegrad::host {
namespace {

constexpr const char* kDecimalDigits = "0123456789";

/// Moves past the first of these `strptime` formats that fits, and returns whether one did.
bool take(const char*& text, std::initializer_list<const char*> formats, std::tm& parts) {
  for (const char* format : formats) {
    std::tm more = parts;
    if (const char* end = strptime(text, format, &more)) {
      text = end;
      parts = more;
      return true;
    }
  }
  return false;
}

}  // namespace

std::optional<double> read_iso_time(std::string_view text) {
  const std::string terminated(text);
  const char* rest = terminated.c_str();
  std::tm parts{};
  // Fewer digits for the year could be a day or a month.
  if (std::strspn(rest, kDecimalDigits) < 4 || !take(rest, {"%Y-%m-%d", "%Y/%m/%d", "%Y%m%d"}, parts))
    return std::nullopt;

  double fraction = 0;
  if (take(rest, {"T%H:%M:%S", " %H:%M:%S", "/%H:%M:%S", "T%H%M%S"}, parts)) {
    if (*rest == '.' || *rest == ',') {
      const std::size_t digits = std::strspn(++rest, kDecimalDigits);
      fraction = wire::parse_number("0." + std::string(rest, digits)).value_or(0);
      rest += digits;
    }
  } else {
    take(rest, {"T%H:%M", " %H:%M"}, parts);
  }
  take(rest, {" %z", " UTC"}, parts);

  namespace chrono = std::chrono;
  const auto date = chrono::year(parts.tm_year + 1900) / (parts.tm_mon + 1) / parts.tm_mday;
  if (rest != terminated.c_str() + terminated.size() || !date.ok()) return std::nullopt;
  const chrono::seconds whole = chrono::sys_days(date).time_since_epoch() + chrono::hours(parts.tm_hour) +
                                chrono::minutes(parts.tm_min) +
                                chrono::seconds(parts.tm_sec - parts.tm_gmtoff);
  return static_cast<double>(whole.count()) + fraction;
}

}  // namespace fusegrad::host
