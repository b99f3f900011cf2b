#include "host/io/csv_reader.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <new>
#include <ranges>
#include <utility>

#include <csv.h>

#include "host/io/cells.hpp"
#include "host/io/derived_columns.hpp"
#include "host/io/input_error.hpp"
#include "host/io/ros_layout.hpp"
#include "host/io/table_layout.hpp"
#include "host/wire/digits.hpp"

namespace fusegrad::host {
namespace {

bool starts_like_a_number(std::string_view cell) {
  return !cell.empty() && (cell[0] == '-' || std::isdigit(static_cast<unsigned char>(cell[0])) != 0);
}

}  // namespace

/// libcsv, fed a line at a time. It stops one cell past the limit.
class CsvReader::Splitter {
 public:
  explicit Splitter(char separator) : separator_(separator) {
    csv_init(&parser_, CSV_REPALL_NL);  // An empty line is a row too.
    csv_set_delim(&parser_, separator);
    csv_set_blk_size(&parser_, 1 << 16);
    if (separator == '\t')
      csv_set_space_func(&parser_, [](unsigned char c) { return static_cast<int>(c == ' '); });
  }
  Splitter(const Splitter&) = delete;
  Splitter& operator=(const Splitter&) = delete;
  ~Splitter() { csv_free(&parser_); }

  /// Returns whether the line ends a row, and then fills `cells`. It does not if a quote is still open.
  bool feed(std::string_view line, std::vector<std::string_view>& cells) {
    cells.clear();
    if (row_ended_ && line.find('"') == std::string_view::npos) {
      split_in_place(line, cells);
      return true;
    }
    if (row_ended_) {
      text_.clear();
      ends_.clear();
    }
    row_ended_ = false;
    for (const std::string_view part : {line, std::string_view("\n")}) {
      if (csv_parse(&parser_, part.data(), part.size(), on_cell, on_row, this) != part.size())
        throw std::bad_alloc();
    }
    if (!row_ended_) return false;
    std::size_t start = 0;
    for (const std::size_t end : ends_) {
      cells.emplace_back(text_.data() + start, end - start);
      start = end;
    }
    return true;
  }

 private:
  /// With no quotes there is nothing to parse or copy, and libcsv would take a third of a whole run.
  void split_in_place(std::string_view line, std::vector<std::string_view>& cells) const {
    while (cells.size() <= kMostCells) {
      const std::size_t end = line.find(separator_);
      cells.push_back(trimmed(line.substr(0, end)));
      if (separator_ == ' ' && (cells.back().empty() || cells.back() == "#")) cells.pop_back();
      if (end == std::string_view::npos) return;
      line.remove_prefix(end + 1);
    }
  }

  static void on_cell(void* text, std::size_t size, void* self) {
    auto& splitter = *static_cast<Splitter*>(self);
    if (splitter.ends_.size() > kMostCells) return;
    splitter.text_.append(static_cast<const char*>(text), size);
    splitter.ends_.push_back(splitter.text_.size());
  }

  static void on_row(int /*terminator*/, void* self) { static_cast<Splitter*>(self)->row_ended_ = true; }

  char separator_;
  csv_parser parser_{};
  std::string text_;
  std::vector<std::size_t> ends_;
  bool row_ended_ = true;
};

CsvReader::CsvReader(LineReader& lines, HeaderRule rule)
    : Table(lines.name()), lines_(lines), rule_(std::move(rule)) {
  find_header();
}

CsvReader::~CsvReader() = default;

void CsvReader::find_header() {
  NearMiss closest;
  while (!take_header(closest)) {
    if (lines_.number() > kMostLinesAboveHeader || !lines_.next()) refuse_header(closest);
  }
  // A comment may only describe the header that follows it.
  closest.names = header_;
  while (!line_waiting_ && is_comment(lines_.text()) && lines_.next()) {
    if (!take_header(closest)) line_waiting_ = true;
  }
  splitter_ = std::make_unique<Splitter>(separator_);
}

void CsvReader::refuse_header(const NearMiss& closest) const {
  if (!closest.advice.empty()) throw InputError(name(), closest.advice);
  const std::string seen =
      closest.names.empty()
          ? ""
          : fmt::format(". The columns seen are {}; --rename OLD=NEW gives one another name",
                        listed_columns(closest.names));
  if (closest.line != 0)
    throw InputError(name(), closest.line,
                     fmt::format("the header has no column {}{}", closest.missing, seen));
  throw InputError(name(),
                   fmt::format("no header found: expected {}, separated by commas, semicolons or tabs{}",
                               rule_.expected, seen));
}

/// Returns whether the current line is a header, with any separator, or the first row of an export without
/// one.
bool CsvReader::take_header(NearMiss& closest) {
  if (closest.advice.empty()) closest.advice = advice_on_ros_file(lines_.text());
  if (lines_.text().find('\0') != std::string_view::npos) {
    if (!closest.advice.empty()) refuse_header(closest);
    throw InputError(name(), "this is not UTF-8 text; save it as CSV UTF-8");
  }
  const auto is_header_with = [&](char separator) { return take_header_with(separator, closest); };
  return std::ranges::any_of(kSeparators, is_header_with) || is_header_with(' ');
}

bool CsvReader::take_header_with(char separator, NearMiss& closest) {
  splitter_ = std::make_unique<Splitter>(separator);
  if (!split_line()) return false;
  std::vector<std::string> names = cells_as_names();
  // Under a line that is nearly a header, a row of 46 cells is only a row.
  std::vector<std::string> implied = implied_header(separator, closest);
  const bool is_a_row = !implied.empty() && closest.names.size() < names.size();
  if (is_a_row) rename(names = std::move(implied));
  if (separator == ' ' && std::ranges::count(names, "qw") == 0) {
    if (lines_.text().ends_with(" w x y z")) closest.names = std::move(names);
    return false;
  }
  const std::string_view missing = rule_.missing(names);
  if (missing.empty()) {
    header_ = std::move(names);
    separator_ = separator;
    line_ = lines_.number();
    line_waiting_ = is_a_row;
    return true;
  }
  if (const std::size_t known = count_known_columns(names); known > closest.known) {
    closest = {known, lines_.number(), missing, std::move(names), closest.advice};
  } else if (closest.line == 0 && names.size() > std::max<std::size_t>(closest.names.size(), 1)) {
    closest.names = std::move(names);
  }
  return false;
}

/// Returns the header that goes with the current line, if that is the first row of a ROS export or of a TUM
/// trajectory.
std::vector<std::string> CsvReader::implied_header(char separator, NearMiss& closest) const {
  const auto is_number = [](std::string_view cell) { return wire::parse_number(cell).has_value(); };
  if (cells_.size() != kTumColumns.size() || !std::ranges::all_of(cells_, is_number))
    return implied_ros_header(cells_as_names());
  double square = 0;
  for (const std::string_view cell : std::span(cells_).last(4))
    square += std::pow(wire::parse_number(cell).value_or(0), 2);
  if (std::abs(square - 1) > 0.01) return {};
  if (separator == ' ' || separator == '\t') return {kTumColumns.begin(), kTumColumns.end()};
  if (closest.names.empty()) {
    closest.advice =
        "there is no header, so the quaternion may be qx,qy,qz,qw as in TUM or qw,qx,qy,qz as in EuRoC; add "
        "a "
        "header such as time,x,y,z,qx,qy,qz,qw";
  }
  return {};
}

void CsvReader::rename(std::vector<std::string>& names) const {
  if (rule_.reading != nullptr) rule_.reading->rename(names, rule_.use == TableUse::messages);
}

bool CsvReader::split_line() {
  const bool row_ended = splitter_->feed(lines_.text(), cells_);
  if (cells_.size() > kMostCells)
    throw InputError(name(), lines_.number(), fmt::format("the row has more than {} cells", kMostCells));
  return row_ended;
}

bool CsvReader::read_row() {
  const std::size_t start = lines_.bytes_read();
  if (!std::exchange(line_waiting_, false) && !lines_.next()) return false;
  line_ = lines_.number();
  commented_out_ = comments_out_a_row(lines_.text()) || (separator_ == ' ' && lines_.text().starts_with('#'));
  while (!split_line()) {
    if (lines_.bytes_read() - start > LineReader::kLongestLine || !lines_.next())
      throw InputError(name(), line_, "a quote opens here and is never closed");
  }
  return true;
}

std::vector<std::string> CsvReader::cells_as_names() const {
  std::vector<std::string> names(cells_.size());
  std::ranges::transform(cells_, names.begin(), column_name);
  while (!names.empty() && names.back().empty()) names.pop_back();
  rename(names);
  return names;
}

/// Or holds a comment and nothing else.
bool CsvReader::row_is_blank() const {
  return std::ranges::all_of(cells_ | std::views::drop(1), &std::string_view::empty) &&
         (cells_.empty() || cells_[0].empty() || is_comment(cells_[0]));
}

/// As where files were joined. Under other columns, the rows that follow would be misread.
bool CsvReader::row_repeats_header() const {
  const auto is_number = [&](const std::string_view& cell) {
    const std::size_t column = &cell - cells_.data();
    return starts_like_a_number(cell) && (column >= header_.size() || !starts_like_a_number(header_[column]));
  };
  if (std::ranges::any_of(cells_, is_number)) return false;
  const std::vector<std::string> names = cells_as_names();
  if (names == header_) return true;
  if (!rule_.missing(names).empty()) return false;
  throw InputError(name(), line_,
                   "here is a second header, with other columns; give each table its own file");
}

std::string CsvReader::row_fault() const {
  const std::size_t width = header_.size();
  if (cells_.size() >= width &&
      std::ranges::all_of(cells_ | std::views::drop(width), &std::string_view::empty))
    return {};
  return fmt::format("the row has {} cells, but the header has {}", cells_.size(), width);
}

bool CsvReader::next() {
  while (read_row()) {
    if (!row_is_blank() && !row_repeats_header() && !commented_out_) return true;
  }
  return false;
}

}  // namespace fusegrad::host
