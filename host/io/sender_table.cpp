#include "host/io/sender_table.hpp"

#include <algorithm>
#include <cmath>

#include "fusegrad/numbering.hpp"
#include "host/io/cells.hpp"
#include "host/io/estimate_reader.hpp"
#include "host/io/input_error.hpp"
#include "host/io/refusals.hpp"
#include "host/io/ros_layout.hpp"
#include "host/wire/digits.hpp"

namespace fusegrad::host {

SenderTable::SenderTable(const Source& source, HeaderRule rule) : input_(source) {
  if (LineReader* lines = input_.json_lines()) {
    read_json(*lines, rule);
  } else {
    table_ = input_.table(std::move(rule));
    numbers_ = std::make_unique<NumberReader>(*table_);
    names_ = table_->header();
    line_ = table_->line();
  }
  header_ = std::make_unique<Header>(names_, source.name, line_);
}

/// The columns are the keys of all the lines.
void SenderTable::read_json(LineReader& lines, const HeaderRule& rule) {
  constexpr std::size_t kMostKeys = 4096;
  const std::size_t first_line = lines.number();
  Numbering keys;
  do {
    line_ = lines.number();
    const std::string_view text = lines.text();
    if (text.find_first_not_of(" \t") == std::string_view::npos || is_comment(text)) continue;
    const auto objects = wire::read_json_cells(text);
    if (!objects) refuse("this is not one whole JSON object, or an array of them");
    for (const wire::JsonCells& object : *objects) {
      JsonRow& row = json_rows_.emplace_back(JsonRow{line_, {}});
      for (const auto& [key, value] : object) row.cells.emplace_back(keys.number(column_name(key)), value);
      std::ranges::sort(row.cells);
      const auto twin =
          std::ranges::adjacent_find(row.cells, {}, [](const auto& cell) { return cell.first; });
      if (twin != row.cells.end())
        refuse(fmt::format("the key {} is there twice", excerpt(keys[static_cast<Index>(twin->first)])));
      if (std::cmp_greater(keys.size(), kMostKeys))
        refuse(fmt::format("there are more than {} keys", kMostKeys));
    }
  } while (lines.next());
  line_ = first_line;
  for (Index key = 0; key < keys.size(); ++key) names_.emplace_back(keys[key]);
  if (rule.reading != nullptr) rule.reading->rename(names_, false);
  if (const std::string_view missing = rule.missing(names_); !missing.empty())
    refuse(fmt::format("no line has the key {}", missing));
}

bool SenderTable::next() {
  if (!table_) {
    if (json_rows_read_ == json_rows_.size()) return false;
    line_ = json_rows_[json_rows_read_++].line;
    return true;
  }
  if (!table_->next()) {
    numbers_->finish();
    return false;
  }
  line_ = table_->line();
  if (const std::string fault = table_->fault_of_width(); !fault.empty()) refuse(fault);
  return true;
}

std::string_view SenderTable::cell(Header::Column column) const {
  if (table_) return table_->cell(column);
  const auto& cells = json_rows_[json_rows_read_ - 1].cells;
  const auto found = std::ranges::lower_bound(cells, column, {}, [](const auto& cell) { return cell.first; });
  return found != cells.end() && found->first == column ? std::string_view(found->second) : "";
}

std::string_view SenderTable::id(Header::Column column) const {
  const std::string_view id = table_ ? read_id(cell(column)) : cell(column);
  if (id.empty()) refuse(names_[column] + " is empty");
  if (!wire::is_utf8(id)) refuse("this is not UTF-8 text; save it as CSV UTF-8");
  return id;
}

double SenderTable::time(Header::Column column, const Reading& reading) {
  if (table_ && table_->holds_dates(column)) return number(column);
  if (std::isnan(number_if_any(column)) && !cell(column).empty()) {
    if (const auto date = read_iso_time(cell(column))) return *date;
    refuse(names_[column] + " is " + excerpt(cell(column)) +
           ", not seconds or an ISO 8601 time, such as 2024-03-01T09:30:00Z");
  }
  const double ticks = number(column);
  if (reading.options().ticks_in_a_second == 0 && looks_finer_than_seconds(ticks))
    refuse_time({input_.name(), line_}, ticks);
  return reading.seconds_of(ticks);
}

std::string_view SenderTable::text(Header::Column column) const {
  return (!table_ || table_->may_hold_text(column)) && is_text(cell(column)) ? cell(column)
                                                                             : std::string_view();
}

double SenderTable::number(Header::Column column) {
  const auto value = table_ ? numbers_->read(*table_, column) : wire::parse_number(cell(column));
  if (value && std::isfinite(*value)) return *value;
  refuse(unreadable(names_[column], cell(column), "a finite number written like the file's others"));
}

double SenderTable::number_if_any(Header::Column column) {
  const auto value =
      table_ ? NumberReader(*numbers_).read(*table_, column) : wire::parse_number(cell(column));
  return value && std::isfinite(*value) ? *value : NAN;
}

void SenderTable::refuse(std::string_view cause) const { throw InputError(input_.name(), line_, cause); }

std::unique_ptr<Table> SenderTable::release_ros_export() {
  return is_ros_header(names_) ? std::move(table_) : nullptr;
}

}  // namespace fusegrad::host
