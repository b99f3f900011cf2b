#include "host/io/source.hpp"

#include "host/io/csv_reader.hpp"
#include "host/io/derived_columns.hpp"
#include "host/io/input_error.hpp"
#include "host/io/ros_layout.hpp"

namespace fusegrad::host {
namespace {

bool starts_as_json(LineReader& lines) {
  constexpr std::string_view kSpace = " \t";
  while (lines.next()) {
    const std::string_view text = lines.text();
    if (text.starts_with("#ROSBAG")) throw InputError(lines.name(), advice_on_ros_file(text));
    const std::size_t first = text.find_first_not_of(kSpace);
    // NumPy writes a header as a comment, and so does a TUM trajectory.
    const bool has_cells = text.find_first_of(CsvReader::kSeparators) != std::string_view::npos ||
                           text.find(" qw") != std::string_view::npos || text.ends_with(" w x y z");
    if (first == std::string_view::npos || (is_comment(text) && !has_cells)) continue;
    if (text[first] != '{' && text[first] != '[') return false;
    const std::size_t second = text.find_first_not_of(kSpace, first + 1);
    if (second == std::string_view::npos) {
      throw InputError(lines.name(), lines.number(),
                       "JSON Lines needs each object on one line; jq -c writes them so");
    }
    return text[first] == '{' || text[second] == '{' || text[second] == ']';  // Unlike the title "[Run 5]"
  }
  throw InputError(lines.name(), "the file is empty, or has only comments");
}

}  // namespace

Input::Input(Source source) : source_(std::move(source)) {
  if (source_.columns) return;
  lines_ = std::make_unique<LineReader>(source_.name);
  is_json_ = starts_as_json(*lines_);
}

std::unique_ptr<Table> Input::table(const HeaderRule& rule) {
  if (lines_)
    return with_derived_columns(std::make_unique<CsvReader>(*lines_, before_derivation(rule)), rule);
  return with_derived_columns(
      std::make_unique<ColumnTable>(source_.name, source_.columns, before_derivation(rule)), rule);
}

}  // namespace fusegrad::host
