#include "host/io/cells.hpp"

#include <algorithm>

#include <boost/algorithm/string/replace.hpp>

#include "host/io/input_error.hpp"
#include "host/wire/digits.hpp"

namespace fusegrad::host {
namespace {

constexpr std::string_view kDigits = "0123456789";

/// Without the spaces that quotes have kept, and without a plus sign, which `from_chars` does not take.
std::string_view bare(std::string_view cell) {
  while (cell.starts_with(' ')) cell.remove_prefix(1);
  while (cell.ends_with(' ')) cell.remove_suffix(1);
  if (cell.starts_with('+') && !cell.starts_with("+-")) cell.remove_prefix(1);
  return cell;
}

bool could_be_thousands(std::string_view number, char mark) {
  if (number.starts_with('-')) number.remove_prefix(1);
  const std::size_t at = number.find(mark);
  return at >= 1 && at <= 3 && number[0] != '0' && number.size() == at + 4 &&
         number.find_first_not_of(kDigits, at + 1) == std::string_view::npos;
}

}  // namespace

std::optional<double> NumberReader::read(std::string_view cell) {
  const std::string_view number = bare(cell);
  if (const auto value = wire::parse_number(number)) {
    const bool fits =
        (proven_ && mark_ == '.') || number.find('.') == std::string_view::npos || accept_mark('.', number);
    if (!fits) return std::nullopt;
    return double{*value};  // GCC copies a whole optional through memory, and stalls on it.
  }
  with_point_ = number;
  std::ranges::replace(with_point_, ',', '.');
  const auto value = wire::parse_number(with_point_);
  return value && accept_mark(',', number) ? value : std::nullopt;
}

bool NumberReader::accept_mark(char mark, std::string_view number) {
  if (proven_) return mark == mark_;
  if (mark_ == '\0') {
    mark_ = mark;
    doubtful_ = number;
    doubtful_line_ = file_.line();
  }
  if (mark != mark_) refuse_doubtful();
  proven_ = !could_be_thousands(number, mark);
  return true;
}

void NumberReader::finish() const {
  // Semicolons are what spreadsheets write where the comma is the decimal mark.
  if (mark_ == ',' && !proven_ && file_.separator() != ';') refuse_doubtful();
}

void NumberReader::refuse_doubtful() const {
  throw InputError(
      file_.name(), doubtful_line_,
      fmt::format("the '{}' in '{}' may mark decimals or thousands; write numbers with a decimal "
                  "point and no thousands separator",
                  mark_, doubtful_));
}

std::optional<std::uint64_t> read_count(std::string_view cell) {
  const std::string_view number = bare(cell);
  if (could_be_thousands(number, '.') || could_be_thousands(number, ',')) return std::nullopt;
  if (const auto value = wire::parse_count(number)) return value;
  std::string with_point(number);
  std::ranges::replace(with_point, ',', '.');
  return wire::parse_count(with_point);
}

bool is_text(std::string_view cell) {
  const std::string_view number = bare(cell);
  return number.find_first_not_of("0123456789,.") != std::string_view::npos &&
         !wire::parse_number(boost::replace_all_copy(std::string(number), ",", "."));
}

std::string_view read_scene(std::string_view id) {
  const std::size_t mark = id.find_first_not_of(kDigits, id.starts_with('-') ? 1 : 0);
  if (mark == std::string_view::npos || mark == 0 || (id[mark] != '.' && id[mark] != ',') ||
      id.find_first_not_of(kDigits, mark + 1) != std::string_view::npos)
    return id;
  const std::size_t last = id.find_last_not_of('0');
  return id.substr(0, last == mark ? mark : last + 1);
}

bool needs_apostrophe(std::string_view id) {
  const bool negative_integer =
      id.size() > 1 && id[0] == '-' && id.find_first_not_of(kDigits, 1) == std::string_view::npos;
  // An id that already has apostrophes before a formula gets one more, so that reading it back is exact.
  const std::size_t first = id.find_first_not_of('\'');
  return !negative_integer && first != std::string_view::npos &&
         std::string_view("=+-@\t\r").find(id[first]) != std::string_view::npos;
}

std::string_view read_id(std::string_view cell) {
  return cell.starts_with('\'') && needs_apostrophe(cell.substr(1)) ? cell.substr(1) : cell;
}

}  // namespace fusegrad::host
