/// Tables in memory, as sources for the readers of files.
#include <utility>

#include <nanobind/stl/function.h>
#include <nanobind/stl/string_view.h>

#include "host/io/columns.hpp"
#include "host/io/source.hpp"
#include "host/python/binding.hpp"

namespace fusegrad::python {
namespace {

using host::TypedColumn;
using Kind = TypedColumn::Kind;

TypedColumn of_numbers(const HostArray<double>& values) {
  TypedColumn column;
  column.borrowed = span_of(values);
  column.owner = std::make_shared<HostArray<double>>(values);
  return column;
}

TypedColumn of_integers(const HostArray<std::int64_t>& values, bool is_unsigned) {
  TypedColumn column;
  column.kind = is_unsigned ? Kind::unsigned_integers : Kind::integers;
  column.integers.assign(values.data(), values.data() + values.size());
  return column;
}

/// NumPy's "not a time" is the least integer.
TypedColumn of_times(const HostArray<std::int64_t>& ticks, std::int64_t ticks_in_a_second) {
  TypedColumn column;
  column.holds_dates = true;
  for (const std::int64_t own : span_of(ticks))
    column.numbers.push_back(own == INT64_MIN ? NAN : host::seconds_of(own, ticks_in_a_second));
  return column;
}

/// Each code is a position among the texts, or −1.
TypedColumn of_texts(const HostArray<std::int64_t>& codes, const nb::list& texts) {
  TypedColumn column;
  column.kind = Kind::texts;
  std::vector<std::string_view> cells;
  cells.reserve(texts.size());
  for (const nb::handle text : texts) cells.push_back(nb::cast<std::string_view>(text));
  column.add_texts(cells);
  const std::vector<Index> own_code = std::exchange(column.codes, {});
  column.codes.reserve(codes.size());
  for (const std::int64_t code : span_of(codes)) column.codes.push_back(code < 0 ? -1 : own_code.at(code));
  return column;
}

host::Source of_columns(std::string name, std::vector<std::string> names, std::size_t rows,
                        const std::function<nb::object(std::size_t)>& load) {
  const auto load_with_gil = [load](std::size_t number) {
    TypedColumn column;
    call_with_gil([&] { column = std::move(nb::cast<TypedColumn&>(load(number))); });
    return column;
  };
  return {std::move(name),
          std::make_shared<const host::Columns>(host::Columns{std::move(names), rows, load_with_gil})};
}

host::Source of_arrow(std::string name, const nb::capsule& stream) {
  void* own = PyCapsule_GetPointer(stream.ptr(), "arrow_array_stream");
  if (own == nullptr) throw nb::python_error();
  return {std::move(name), host::read_arrow_stream(own)};
}

}  // namespace

void bind_sources(nb::module_& module) {
  nb::class_<TypedColumn>(module, "Column")
      .def_static("of_numbers", &of_numbers)
      .def_static("of_integers", &of_integers)
      .def_static("of_times", &of_times)
      .def_static("of_texts", &of_texts);
  nb::class_<host::Source>(module, "Source")
      .def_static("of_columns", &of_columns)
      .def_static("of_arrow", &of_arrow);
}

}  // namespace fusegrad::python
