#include "host/io/sender_table.hpp"

#include <algorithm>
#include <cmath>

#include "fusegrad/numbering.hpp"
#include "host/io/cells.hpp"
#include "host/io/derived_columns.hpp"
#include "host/io/estimate_reader.hpp"
#include "host/io/input_error.hpp"
#include "host/io/refusals.hpp"
#include "host/io/ros_layout.hpp"
#include "host/wire/digits.hpp"

namespace fusegrad::host {

namespace {

/// JSON Lines as a table. The columns are the keys of all the lines.
class JsonTable final : public Table {
 public:
  JsonTable(LineReader& lines, const HeaderRule& rule) : Table(lines.name()) {
    const std::size_t first_line = lines.number();
    Numbering keys;
    do {
      line_ = lines.number();
      const std::string_view text = lines.text();
      if (text.find_first_not_of(" \t") == std::string_view::npos || is_comment(text)) continue;
      const auto objects = wire::read_json_cells(text);
      if (!objects) refuse("this is not one whole JSON object, or an array of them");
      for (const wire::JsonCells& object : *objects) add(object, keys);
    } while (lines.next());
    line_ = first_line;
    for (Index key = 0; key < keys.size(); ++key) header_.emplace_back(keys[key]);
    if (rule.reading != nullptr) rule.reading->rename(header_, false);
    if (const std::string_view missing = rule.missing(header_); !missing.empty())
      refuse(fmt::format("no line has the key {}", missing));
  }

  bool next() override {
    if (rows_read_ == rows_.size()) return false;
    line_ = rows_[rows_read_++].line;
    return true;
  }

  [[nodiscard]] std::string_view cell(Column column) const override {
    const auto& cells = rows_[rows_read_ - 1].cells;
    const auto found =
        std::ranges::lower_bound(cells, column, {}, [](const auto& cell) { return cell.first; });
    return found != cells.end() && found->first == column ? std::string_view(found->second) : "";
  }

  [[nodiscard]] std::optional<double> stored_number(Column column) const override {
    return wire::parse_number(cell(column));
  }

 private:
  struct Row {
    std::size_t line;
    std::vector<std::pair<Column, std::string>> cells;
  };

  void add(const wire::JsonCells& object, Numbering& keys) {
    constexpr std::size_t kMostKeys = 4096;
    Row& row = rows_.emplace_back(Row{line_, {}});
    for (const auto& [key, value] : object) row.cells.emplace_back(keys.number(column_name(key)), value);
    std::ranges::sort(row.cells);
    const auto twin = std::ranges::adjacent_find(row.cells, {}, [](const auto& cell) { return cell.first; });
    if (twin != row.cells.end())
      refuse(fmt::format("the key {} is there twice", excerpt(keys[static_cast<Index>(twin->first)])));
    if (std::cmp_greater(keys.size(), kMostKeys))
      refuse(fmt::format("there are more than {} keys", kMostKeys));
  }

  [[noreturn]] void refuse(std::string_view cause) const { throw InputError(name_, line_, cause); }

  std::vector<Row> rows_;
  std::size_t rows_read_ = 0;
};

}  // namespace

SenderTable::SenderTable(const Source& source, const HeaderRule& rule)
    : input_(source), is_json_(input_.json_lines() != nullptr) {
  table_ = is_json_ ? with_derived_columns(
                          std::make_unique<JsonTable>(*input_.json_lines(), before_derivation(rule)), rule)
                    : input_.table(rule);
  numbers_ = std::make_unique<NumberReader>(*table_);
  names_ = table_->header();
  line_ = table_->line();
  header_ = std::make_unique<Header>(names_, source.name, line_);
}

bool SenderTable::next() {
  if (!table_->next()) {
    numbers_->finish();
    return false;
  }
  line_ = table_->line();
  if (const std::string fault = table_->row_fault(); !fault.empty()) refuse(fault);
  return true;
}

std::string_view SenderTable::id(Header::Column column) const {
  const std::string_view id = is_json_ ? cell(column) : read_id(cell(column));
  if (id.empty()) refuse(names_[column] + " is empty");
  if (!wire::is_utf8(id)) refuse("this is not UTF-8 text; save it as CSV UTF-8");
  return id;
}

double SenderTable::time(Header::Column column, const Reading& reading) {
  if (table_->holds_dates(column)) return number(column);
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
  return table_->may_hold_text(column) && is_text(cell(column)) ? cell(column) : std::string_view();
}

double SenderTable::number(Header::Column column) {
  const auto value = numbers_->read(*table_, column);
  if (value && std::isfinite(*value)) return *value;
  refuse(unreadable(names_[column], cell(column), "a finite number written like the file's others"));
}

double SenderTable::number_if_any(Header::Column column) {
  const auto value = NumberReader(*numbers_).read(*table_, column);
  return value && std::isfinite(*value) ? *value : NAN;
}

void SenderTable::refuse(std::string_view cause) const { throw InputError(input_.name(), line_, cause); }

std::unique_ptr<Table> SenderTable::release_ros_export() {
  return !is_json_ && is_ros_header(names_) ? std::move(table_) : nullptr;
}

}  // namespace fusegrad::host
