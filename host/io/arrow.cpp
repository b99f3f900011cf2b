/// The layouts are those of https://arrow.apache.org/docs/format/CDataInterface.html, which has no library.
#include <cmath>
#include <cstring>
#include <deque>
#include <stdexcept>

#include "host/io/columns.hpp"

namespace fusegrad::host {
namespace {

struct ArrowSchema {
  const char* format;
  const char* name;
  const char* metadata;
  std::int64_t flags;
  std::int64_t n_children;
  ArrowSchema** children;
  ArrowSchema* dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  std::int64_t length;
  std::int64_t null_count;
  std::int64_t offset;
  std::int64_t n_buffers;
  std::int64_t n_children;
  const void** buffers;
  ArrowArray** children;
  ArrowArray* dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

struct ArrowArrayStream {
  int (*get_schema)(ArrowArrayStream*, ArrowSchema*);
  int (*get_next)(ArrowArrayStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowArrayStream*);
  void (*release)(ArrowArrayStream*);
  void* private_data;
};

template <class Struct>
struct Owned : Struct {
  Owned() : Struct{} {}
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() {
    if (this->release != nullptr) this->release(this);
  }
};

struct ArrowTable {
  Owned<ArrowSchema> schema;
  std::deque<Owned<ArrowArray>> batches;
};

/// Some consecutive cells of a column.
struct Chunk {
  const ArrowArray& array;
  std::int64_t first;  ///< Counted from the start of the buffers
  std::int64_t end;

  template <class T>
  [[nodiscard]] const T* buffer(std::int64_t number) const {
    return static_cast<const T*>(array.buffers[number]);
  }

  [[nodiscard]] bool has_nulls() const { return array.null_count != 0 && array.buffers[0] != nullptr; }
  [[nodiscard]] bool is_null(std::int64_t at) const {
    return has_nulls() && (buffer<std::uint8_t>(0)[at / 8] >> (at % 8) & 1) == 0;
  }

  template <class Offset>
  [[nodiscard]] std::string_view text(std::int64_t at) const {
    const Offset* ends = buffer<Offset>(1) + at;
    return {buffer<char>(2) + ends[0], static_cast<std::size_t>(ends[1] - ends[0])};
  }

  /// A view is 16 bytes: the length, and then a text of up to 12 bytes, or else where the text is.
  [[nodiscard]] std::string_view viewed_text(std::int64_t at) const {
    const std::int32_t* view = buffer<std::int32_t>(1) + 4 * at;
    const char* start = view[0] <= 12 ? buffer<char>(1) + 16 * at + 4 : buffer<char>(2 + view[2]) + view[3];
    return {start, static_cast<std::size_t>(view[0])};
  }
};

/// Calls `visit(T{})` with the integer type that a format stands for. Returns false for any other format.
bool with_integer_type(std::string_view format, const auto& visit) {
  const auto is = [&](std::string_view letter, auto type) { return format == letter && (visit(type), true); };
  return is("c", std::int8_t{}) || is("C", std::uint8_t{}) || is("s", std::int16_t{}) ||
         is("S", std::uint16_t{}) || is("i", std::int32_t{}) || is("I", std::uint32_t{}) ||
         is("l", std::int64_t{}) || is("L", std::uint64_t{});
}

void append(const ArrowSchema& schema, const Chunk& chunk, TypedColumn& column);

template <class Stored>
void append_numbers(const Chunk& chunk, TypedColumn& column, const auto& convert) {
  column.kind = TypedColumn::Kind::numbers;
  for (std::int64_t at = chunk.first; at < chunk.end; ++at)
    column.numbers.push_back(chunk.is_null(at) ? NAN : convert(chunk.buffer<Stored>(1)[at]));
}

template <class Stored>
void append_integers(const Chunk& chunk, TypedColumn& column) {
  column.kind = std::is_signed_v<Stored> ? TypedColumn::Kind::integers : TypedColumn::Kind::unsigned_integers;
  if (chunk.has_nulls()) column.lacks_integer.resize(column.integers.size());
  for (std::int64_t at = chunk.first; at < chunk.end; ++at) {
    if (chunk.has_nulls()) column.lacks_integer.push_back(chunk.is_null(at));
    column.integers.push_back(static_cast<std::int64_t>(chunk.buffer<Stored>(1)[at]));
  }
}

void append_texts(const Chunk& chunk, TypedColumn& column,
                  std::string_view (Chunk::*text)(std::int64_t) const) {
  column.kind = TypedColumn::Kind::texts;
  constexpr std::size_t kCellsAtOnce = 1024;
  std::vector<std::string_view> cells;
  for (std::int64_t at = chunk.first; at < chunk.end; cells.clear()) {
    for (; at < chunk.end && cells.size() < kCellsAtOnce; ++at)
      cells.push_back(chunk.is_null(at) ? std::string_view() : (chunk.*text)(at));
    column.add_texts(cells);
  }
}

/// The cells are positions among the values of a dictionary.
void append_encoded(const ArrowSchema& schema, const Chunk& chunk, TypedColumn& column) {
  const ArrowArray& dictionary = *chunk.array.dictionary;
  TypedColumn values;
  append(*schema.dictionary, {dictionary, dictionary.offset, dictionary.offset + dictionary.length}, values);
  for (Index& code : values.codes) code = code < 0 ? -1 : column.texts.number(values.texts[code]);
  TypedColumn positions;
  with_integer_type(schema.format, [&]<class Stored>(Stored) { append_integers<Stored>(chunk, positions); });
  column.kind = values.kind;
  for (std::size_t row = 0; row < positions.integers.size() && values.kind != TypedColumn::Kind::unreadable;
       ++row) {
    const std::size_t at = positions.integers[row];
    const bool is_empty = positions.is_empty(row) || values.is_empty(at);
    if (values.kind == TypedColumn::Kind::texts) {
      column.codes.push_back(is_empty ? -1 : values.codes[at]);
    } else if (values.kind == TypedColumn::Kind::numbers) {
      column.numbers.push_back(is_empty ? NAN : values.numbers[at]);
    } else {
      column.lacks_integer.push_back(is_empty);
      column.integers.push_back(is_empty ? 0 : values.integers[at]);
    }
  }
}

void append(const ArrowSchema& schema, const Chunk& chunk, TypedColumn& column) {
  const std::string_view format = schema.format;
  const auto as_it_is = [](double value) { return value; };
  if (schema.dictionary != nullptr) return append_encoded(schema, chunk, column);
  if (with_integer_type(format, [&]<class Stored>(Stored) { append_integers<Stored>(chunk, column); }))
    return;
  if (format == "g") return append_numbers<double>(chunk, column, as_it_is);
  if (format == "f") return append_numbers<float>(chunk, column, as_it_is);
  if (format == "u") return append_texts(chunk, column, &Chunk::text<std::int32_t>);
  if (format == "U") return append_texts(chunk, column, &Chunk::text<std::int64_t>);
  if (format == "vu") return append_texts(chunk, column, &Chunk::viewed_text);
  if (format == "n") return column.numbers.resize(column.numbers.size() + chunk.end - chunk.first, NAN);
  column.holds_dates = format.starts_with('t');
  if (format == "tdD")
    return append_numbers<std::int32_t>(chunk, column, [](double days) { return days * 86400; });
  if (format.starts_with("ts") || format.starts_with("tD") || format == "tdm") {
    const std::size_t unit = std::string_view("smun").find(format[2]);
    const auto ticks_in_a_second = static_cast<std::int64_t>(std::pow(1000, unit));
    return append_numbers<std::int64_t>(
        chunk, column, [=](std::int64_t ticks) { return seconds_of(ticks, ticks_in_a_second); });
  }
  column.kind = TypedColumn::Kind::unreadable;
}

TypedColumn load_column(const std::shared_ptr<const ArrowTable>& table, std::size_t number) {
  const ArrowSchema& schema = *table->schema.children[number];
  TypedColumn column;
  for (const ArrowArray& batch : table->batches) {
    const ArrowArray& array = *batch.children[number];
    const Chunk chunk{array, array.offset + batch.offset, array.offset + batch.offset + batch.length};
    if (table->batches.size() == 1 && std::string_view(schema.format) == "g" && !chunk.has_nulls()) {
      column.borrowed = {chunk.buffer<double>(1) + chunk.first, static_cast<std::size_t>(batch.length)};
      column.owner = table;
    } else {
      append(schema, chunk, column);
    }
  }
  return column;
}

}  // namespace

std::shared_ptr<const Columns> read_arrow_stream(void* stream) {
  auto& given = *static_cast<ArrowArrayStream*>(stream);
  Owned<ArrowArrayStream> own;
  static_cast<ArrowArrayStream&>(own) = given;
  given.release = nullptr;
  const auto check = [&](int error) {
    if (error == 0) return;
    const char* cause = own.get_last_error(&own);
    throw std::runtime_error(std::string("cannot read the table: ") +
                             (cause != nullptr ? cause : std::strerror(error)));
  };
  const auto table = std::make_shared<ArrowTable>();
  check(own.get_schema(&own, &table->schema));
  if (std::string_view(table->schema.format) != "+s")
    throw std::invalid_argument("this is one column, and not a table");

  const auto columns = std::make_shared<Columns>();
  for (const ArrowSchema* child : std::span(table->schema.children, table->schema.n_children))
    columns->names.emplace_back(child->name != nullptr ? child->name : "");
  for (bool has_more = true; has_more;) {
    ArrowArray& batch = table->batches.emplace_back();
    check(own.get_next(&own, &batch));
    has_more = batch.release != nullptr;
    if (has_more) columns->rows += batch.length;
    if (!has_more || batch.length == 0) table->batches.pop_back();
  }
  columns->load = [table](std::size_t number) { return load_column(table, number); };
  return columns;
}

}  // namespace fusegrad::host
