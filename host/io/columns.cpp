#include "host/io/columns.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "host/io/cells.hpp"
#include "host/io/header.hpp"
#include "host/io/input_error.hpp"

namespace fusegrad::host {

void TypedColumn::add_texts(std::span<std::string_view> cells) {
  std::ranges::transform(cells, cells.begin(), trimmed);
  texts.number_all(cells, codes);
}

double seconds_of(std::int64_t ticks, std::int64_t ticks_in_a_second) {
  const std::int64_t rest = (ticks % ticks_in_a_second + ticks_in_a_second) % ticks_in_a_second;
  const std::int64_t whole = ticks / ticks_in_a_second - (ticks % ticks_in_a_second < 0 ? 1 : 0);
  return static_cast<double>(whole) + static_cast<double>(rest) / static_cast<double>(ticks_in_a_second);
}

ColumnTable::ColumnTable(std::string name, std::shared_ptr<const Columns> columns, const HeaderRule& rule)
    : Table(std::move(name)),
      columns_(std::move(columns)),
      loaded_(columns_->names.size()),
      printed_(columns_->names.size()) {
  std::ranges::transform(columns_->names, std::back_inserter(header_), column_name);
  if (rule.reading != nullptr) rule.reading->rename(header_, rule.use == TableUse::messages);
  if (const std::string_view missing = rule.missing(header_); !missing.empty()) {
    throw InputError(name_, fmt::format("the table has no column {}. Its columns are {}; `rename` gives one "
                                        "another name",
                                        missing, listed_columns(header_)));
  }
}

const TypedColumn& ColumnTable::load(std::size_t column) const {
  return *(loaded_[column] = std::make_unique<const TypedColumn>(columns_->load(column)));
}

bool ColumnTable::row_is_blank() const {
  // The columns that have been loaded come first, since they nearly always decide it.
  for (const bool is_loaded : {true, false}) {
    for (std::size_t column = 0; column < loaded_.size(); ++column) {
      if ((loaded_[column] != nullptr) == is_loaded && !is_empty(column)) return false;
    }
  }
  return true;
}

bool ColumnTable::next() {
  while (line_ < rows()) {
    ++line_;
    if (!row_is_blank()) return true;
  }
  return false;
}

std::optional<double> ColumnTable::stored_number(std::size_t column) const {
  using Kind = TypedColumn::Kind;
  const TypedColumn& own = typed(column);
  if (line_ == 0 || own.is_empty(line_ - 1)) return {};
  switch (own.kind) {
    case Kind::numbers: return own.reals()[line_ - 1];
    case Kind::integers: return static_cast<double>(own.integers[line_ - 1]);
    case Kind::unsigned_integers:
      return static_cast<double>(static_cast<std::uint64_t>(own.integers[line_ - 1]));
    default: return {};
  }
}

std::string_view ColumnTable::cell(std::size_t column) const {
  using Kind = TypedColumn::Kind;
  if (line_ == 0) return {};
  const TypedColumn& own = typed(column);
  const std::size_t row = line_ - 1;
  if (own.is_empty(row)) return {};
  switch (own.kind) {
    case Kind::texts: return own.texts[own.codes[row]];
    case Kind::numbers: return printed_[column] = fmt::to_string(own.reals()[row]);
    case Kind::integers: return printed_[column] = fmt::to_string(own.integers[row]);
    case Kind::unsigned_integers:
      return printed_[column] = fmt::to_string(static_cast<std::uint64_t>(own.integers[row]));
    default:
      throw InputError(name_,
                       fmt::format("the column {} holds neither numbers, text nor dates; cast it to one "
                                   "of those",
                                   excerpt(columns_->names[column])));
  }
}

}  // namespace fusegrad::host
