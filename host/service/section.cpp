#include "host/service/section.hpp"

#include <algorithm>
#include <filesystem>

#include <fmt/ranges.h>

#include "host/io/header.hpp"
#include "host/io/input_error.hpp"

namespace fusegrad::service {
namespace {

template <class Value>
Value value_of(const toml::node& node, const char* expected) {
  if (const auto value = node.value<Value>(); value && !node.is_boolean()) return *value;
  throw std::invalid_argument(std::string("expected ") + expected);
}

}  // namespace

Section::Section(const toml::table& table, std::string path, const std::vector<std::string>& known_keys)
    : path_(std::move(path)), line_(table.source().begin.line) {
  for (const auto& [written, node] : table) {
    std::string key(written.str());
    std::ranges::replace(key, '-', '_');
    const std::size_t line = written.source().begin.line;
    if (std::ranges::count(known_keys, key) == 0) {
      throw host::InputError(path_, line,
                             fmt::format("unknown key {}; the keys here are {}", host::excerpt(written.str()),
                                         fmt::join(known_keys, ", ")));
    }
    if (!nodes_.try_emplace(key, &node).second) throw host::InputError(path_, line, key + " is given twice");
  }
}

void Section::refuse(const std::string& key, const std::string& cause) const {
  throw host::InputError(path_, has(key) ? nodes_.at(key)->source().begin.line : line_, cause);
}

void Section::read_field(const std::string& key, const host::Field& field) const {
  if (!has(key)) return;
  const auto read_list = [&]<class Value>(std::vector<Value>& into) {
    const auto add = [&](const toml::node& item) {
      if constexpr (std::is_same_v<Value, std::string>) {
        into.push_back(item.is_number()
                           ? fmt::format("{}", item.value_or(0.0))
                           : host::column_name(value_of<std::string>(item, "a name or a number")));
      } else {
        convert(item, into.emplace_back());
      }
    };
    const toml::node& node = *nodes_.at(key);
    if (!node.is_array()) return add(node);
    for (const toml::node& item : *node.as_array()) add(item);
  };
  const auto read_into = [&]<class Place>(const Place& place) {
    if constexpr (std::is_same_v<Place, host::Choice>) {
      with<std::string>(key, [&](const std::string& word) { place.set(word); });
    } else if constexpr (std::is_same_v<Place, host::Source*>) {
      read_path(key, place->name);
    } else if constexpr (requires { place->emplace_back(); }) {
      at_key(key, [&] { read_list(*place); });
    } else {
      read(key, *place);
    }
  };
  std::visit(read_into, field);
}

void Section::read_options(host::Options& options, const std::function<void()>& check) const {
  for (const host::OptionInfo& option : host::options_for(options.use)) {
    const std::string key(option.name);
    if (!has(key)) continue;
    options.given.insert(key);
    read_field(key, option.field(options));
    at_key(key, check);
  }
}

void Section::convert(const toml::node& node, bool& value) {
  if (!node.is_boolean()) throw std::invalid_argument("expected true or false");
  value = node.value_or(false);
}

void Section::at_key(const std::string& key, const std::function<void()>& action) const {
  try {
    action();
  } catch (const std::invalid_argument& fault) {
    refuse(key, key + ": " + fault.what());
  }
}

void Section::read_path(const std::string& key, std::string& into) const {
  with<std::string>(
      key, [&](const std::string& name) { into = std::filesystem::path(path_).parent_path() / name; });
}

void Section::convert(const toml::node& node, std::string& value) {
  value = value_of<std::string>(node, "text in quotes");
}
void Section::convert(const toml::node& node, double& value) { value = value_of<double>(node, "a number"); }
void Section::convert(const toml::node& node, int& value) { value = value_of<int>(node, "a whole number"); }
void Section::convert(const toml::node& node, std::size_t& value) {
  value = value_of<std::uint32_t>(node, "a whole number from 0 to 4294967295");
}

void Section::convert(const toml::node& node, Parameters& values) {
  if (!node.is_table()) throw std::invalid_argument("expected a table, as in { nu = 3 }");
  for (const auto& [name, value] : *node.as_table()) convert(value, values[std::string(name.str())]);
}

void Section::refuse_range(double least, double most) {
  throw std::invalid_argument(fmt::format("expected a value from {} to {}", least, most));
}

}  // namespace fusegrad::service
