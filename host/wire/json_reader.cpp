#include "host/wire/json_reader.hpp"

#include <algorithm>
#include <limits>

#include <simdjson.h>

#include "host/wire/digits.hpp"

namespace fusegrad::wire {
namespace {

namespace json = simdjson::ondemand;

constexpr std::string_view kSpace = " \t\r\n";
constexpr std::size_t kMostNumbers = std::size_t{kMaxDim} * kMaxDim;

/// Numbers are taken from their own text, since the library has no ∞, and since an id may be one.
std::string_view token_of(json::value& value) {
  const std::string_view token = value.raw_json_token();
  if (token.empty() || token[0] == ',' || token[0] == ':' || token[0] == ']' || token[0] == '}')
    throw simdjson::simdjson_error(simdjson::TAPE_ERROR);
  return token.substr(0, token.find_last_not_of(kSpace) + 1);
}

void expect_end(json::document& document) {
  if (document.current_location().error() != simdjson::OUT_OF_BOUNDS)
    throw simdjson::simdjson_error(simdjson::TAPE_ERROR);
}

/// The library would skip a value by itself, but without looking at its syntax or its depth.
void skip(json::value& value, int depth) {  // NOLINT(misc-no-recursion): to kDeepestJson
  const char first = token_of(value)[0];
  if ((first == '[' || first == '{') && depth >= kDeepestJson)
    throw simdjson::simdjson_error(simdjson::DEPTH_ERROR);
  if (first == '[') {
    for (json::value item : value.get_array()) skip(item, depth + 1);
  } else if (first == '{') {
    for (json::field field : value.get_object()) skip(field.value(), depth + 1);
  } else if (first == '"') {
    value.get_string().value();
  }
}

/// Returns whether it was a number, and there was room for it.
bool append_number(json::value& value, int depth, std::vector<double>& numbers) {
  const std::string_view token = token_of(value);
  std::optional<double> number;
  if (token[0] == '"') {
    number = parse_number(value.get_string().value());
  } else if (token[0] == '[' || token[0] == '{') {
    skip(value, depth);
  } else {
    number = token == "null" ? std::numeric_limits<double>::quiet_NaN() : parse_number(token);
  }
  if (!number || numbers.size() == kMostNumbers) return false;
  numbers.push_back(*number);
  return true;
}

void append_cells(const std::string& name, json::value& value, int depth,  // NOLINT(misc-no-recursion)
                  JsonCells& cells) {
  const std::string_view token = token_of(value);
  if (token[0] == '[' && depth < 2) {
    for (int index = 0; json::value item : value.get_array())
      append_cells(name + '_' + std::to_string(index++), item, depth + 1, cells);
  } else if (token[0] == '[' || token[0] == '{') {
    skip(value, depth + 1);
    cells.emplace_back(name, token.substr(0, 1));
  } else if (token != "null") {
    cells.emplace_back(name, token[0] == '"' ? value.get_string().value() : token);
  }
}

JsonCells cells_of(json::object fields) {
  JsonCells cells;
  for (json::field field : fields) {
    const std::string name(field.unescaped_key().value());
    append_cells(name, field.value(), 0, cells);
  }
  return cells;
}

}  // namespace

std::optional<std::vector<JsonCells>> read_json_cells(std::string_view text) {
  try {
    const simdjson::padded_string padded(text);
    json::parser parser;
    json::document document = parser.iterate(padded);
    std::vector<JsonCells> objects;
    if (document.type() == json::json_type::array) {
      for (json::object item : document.get_array()) objects.push_back(cells_of(item));
    } else {
      objects.push_back(cells_of(document.get_object()));
    }
    expect_end(document);
    return objects;
  } catch (const simdjson::simdjson_error&) {
    return std::nullopt;
  }
}

bool is_utf8(std::string_view text) { return simdjson::validate_utf8(text); }

std::optional<std::string_view> JsonObject::text(Key key) const {
  if (!has(key)) return std::nullopt;
  return (*this)[key].kind == Kind::text ? (*this)[key].text : std::string_view();
}

std::span<const double> JsonObject::vector(Key key) const {
  const Value& value = (*this)[key];
  const bool is_one_row_or_column = value.rows <= 1 || value.rows == value.numbers.size();
  if (value.kind != Kind::numbers || !is_one_row_or_column || value.numbers.size() > kMaxDim) return {};
  return value.numbers;
}

std::span<const double> JsonObject::matrix(Key key, std::size_t dim) const {
  const Value& value = (*this)[key];
  if (value.kind != Kind::numbers) return {};
  if (value.numbers.size() == dim * dim && (value.rows == 0 || value.rows == dim)) return value.numbers;
  if (value.rows != 0 || value.numbers.size() != dim * (dim + 1) / 2) return {};
  value.mirrored.resize(dim * dim);
  for (std::size_t i = 0, next = 0; i < dim; ++i) {
    for (std::size_t j = i; j < dim; ++j)
      value.mirrored[i * dim + j] = value.mirrored[j * dim + i] = value.numbers[next++];
  }
  return value.mirrored;
}

/// Broken syntax throws `simdjson_error`. A `depth` counts the arrays and objects around a value.
class JsonReader::Parser {
 public:
  explicit Parser(Rename rename) : rename_(std::move(rename)) {}

  void read(std::string_view text, const Visit& visit) {
    padded_.assign(text).append(simdjson::SIMDJSON_PADDING, '\0');
    json::document document = parser_.iterate(padded_.data(), text.size(), padded_.size());
    if (document.type() == json::json_type::array) {
      for (json::value item : document.get_array()) {
        if (token_of(item)[0] == '{') {
          read_object(item.get_object(), 2);
        } else {
          skip(item, 1);
          clear();
          object_.fault_ = "an item of the array is not an object";
        }
        visit(object_);
      }
      expect_end(document);
    } else {
      read_object(document.get_object(), 1);
      expect_end(document);
      visit(object_);
    }
  }

 private:
  using Kind = JsonObject::Kind;
  using Value = JsonObject::Value;

  void clear() {
    object_.fault_.clear();
    object_.others_.clear();
    for (Value& value : object_.values_) value.kind = Kind::absent;
  }

  void read_object(json::object fields, int depth) {
    clear();
    for (json::field field : fields) {
      std::string_view name = field.unescaped_key();
      if (rename_) name = rename_(name);
      const auto* known = std::ranges::find(kKeyNames, name);
      if (known == kKeyNames.end()) {
        read_other(name, field.value(), depth);
        continue;
      }
      Value& value = object_.values_[known - kKeyNames.begin()];
      if (value.kind != Kind::absent) object_.fault_ = "the key " + std::string(name) + " is there twice";
      const bool lists_names = name == name_of(Key::names) && token_of(field.value())[0] == '[';
      value.kind =
          lists_names ? read_names(field.value(), depth, value) : read_value(field.value(), depth, value);
    }
  }

  void read_other(std::string_view name, json::value& from, int depth) {
    constexpr std::size_t kMostOthers = 256;
    const std::string_view token = token_of(from);
    const bool is_string = token[0] == '"';
    const bool is_number = token[0] == '-' || (token[0] >= '0' && token[0] <= '9');
    const std::string_view text =
        is_string ? from.get_string().value() : token.substr(0, is_number ? token.size() : 0);
    if (!is_string) skip(from, depth);
    if (!name.empty() && object_.others_.size() < kMostOthers) object_.others_.emplace_back(name, text);
  }

  Kind read_names(json::value& from, int depth, Value& value) {
    Kind kind = Kind::text;
    object_.names_.clear();
    for (json::value item : from.get_array()) {
      if (token_of(item)[0] == '"') {
        object_.names_.append(object_.names_.empty() ? "" : ",").append(item.get_string().value());
      } else {
        skip(item, depth + 1);
        kind = Kind::other;
      }
    }
    value.text = object_.names_;
    return kind;
  }

  static Kind read_value(json::value& from, int depth, Value& value) {
    const std::string_view token = token_of(from);
    if (token[0] == '[') return read_numbers(from, depth, value) ? Kind::numbers : Kind::other;
    if (token[0] == '"') {
      value.text = from.get_string();
      return Kind::text;
    }
    if (token == "null") return Kind::absent;
    skip(from, depth);
    value.text = token;
    return parse_number(token) ? Kind::text : Kind::other;
  }

  /// Returns whether the array is all numbers, or all rows of them with one length.
  static bool read_numbers(json::value& from, int depth, Value& value) {
    value.numbers.clear();
    value.rows = 0;
    bool valid = true;
    std::size_t width = 0;
    for (json::value item : from.get_array()) {
      if (token_of(item)[0] != '[') {
        valid = append_number(item, depth + 1, value.numbers) && valid && value.rows == 0;
        continue;
      }
      const std::size_t start = value.numbers.size();
      for (json::value entry : item.get_array())
        valid = append_number(entry, depth + 2, value.numbers) && valid;
      if (++value.rows == 1) width = value.numbers.size() - start;
      valid = valid && value.numbers.size() == value.rows * width;
    }
    return valid;
  }

  Rename rename_;
  json::parser parser_;
  std::string padded_;
  JsonObject object_;
};

JsonReader::JsonReader(Rename rename) : parser_(std::make_unique<Parser>(std::move(rename))) {}
JsonReader::~JsonReader() = default;

std::string JsonReader::read(std::string_view text, const Visit& visit) {
  if (text.size() > kLongestJson) return "the JSON is longer than 16 MiB";
  try {
    parser_->read(text, visit);
    return {};
  } catch (const simdjson::simdjson_error& error) {
    switch (error.error()) {
      case simdjson::MEMALLOC: throw std::bad_alloc();
      case simdjson::DEPTH_ERROR: return "the JSON nests deeper than " + std::to_string(kDeepestJson);
      case simdjson::UTF8_ERROR: return "this is not UTF-8 text";
      default: return "this is not one whole JSON object, or an array of them";
    }
  }
}

}  // namespace fusegrad::wire
