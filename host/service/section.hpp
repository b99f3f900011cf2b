#pragma once

#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>
#include <ranges>
#include <stdexcept>
#include <string>
#include <vector>

#include <toml++/toml.h>

#include "host/io/header.hpp"
#include "host/io/input_error.hpp"
#include "host/options/options.hpp"

namespace fusegrad::service {

/// One table of a TOML file, read so that every fault gets its line. A key may have `-` for `_`.
class Section {
 public:
  Section(const toml::table& table, std::string path, const std::vector<std::string>& known_keys)
      : path_(std::move(path)), line_(table.source().begin.line) {
    for (const auto& [written, node] : table) {
      std::string key(written.str());
      std::ranges::replace(key, '-', '_');
      const std::size_t line = written.source().begin.line;
      if (std::ranges::count(known_keys, key) == 0) {
        throw host::InputError(path_, line,
                               fmt::format("unknown key {}; the keys here are {}",
                                           host::excerpt(written.str()), fmt::join(known_keys, ", ")));
      }
      if (!nodes_.try_emplace(key, &node).second)
        throw host::InputError(path_, line, key + " is given twice");
    }
  }

  [[nodiscard]] bool has(const std::string& key) const { return nodes_.contains(key); }

  /// Throws at the key's line if it is there, and else at the table's.
  [[noreturn]] void refuse(const std::string& key, const std::string& cause) const {
    throw host::InputError(path_, has(key) ? nodes_.at(key)->source().begin.line : line_, cause);
  }

  /// If the key is there, reads it and calls `check`. A `std::invalid_argument` gets the key's line.
  template <class Value>
  void read(const std::string& key, Value& into, const std::function<void()>& check = [] {}) const {
    if (!has(key)) return;
    try {
      convert(*nodes_.at(key), into);
      check();
    } catch (const std::invalid_argument& fault) {
      refuse(key, key + ": " + fault.what());
    }
  }

  template <class Number>
  void read_between(const std::string& key, Number& into, Number least, Number most) const {
    read(key, into, [&] {
      if (into >= least && into <= most) return;
      throw std::invalid_argument(fmt::format("expected a value from {} to {}", static_cast<double>(least),
                                              static_cast<double>(most)));
    });
  }

  /// The path is written relative to the file.
  void read_path(const std::string& key, std::string& into) const {
    read(key, into, [&] { into = beside_the_file(into); });
  }

  /// Reads each option of `options.use` that is there, and calls `check` after each.
  void read_options(host::Options& options, const std::function<void()>& check = [] {}) const {
    for (const host::OptionInfo& option : host::options_for(options.use)) {
      const std::string key(option.name);
      if (!has(key)) continue;
      options.given.insert(key);
      const host::Field field = option.field(options);
      read(key, field, check);
    }
  }

 private:
  [[nodiscard]] std::string beside_the_file(const std::string& name) const {
    return std::filesystem::path(path_).parent_path() / name;
  }

  template <class Value>
  static Value value_of(const toml::node& node, const char* expected) {
    if (const auto value = node.value<Value>(); value && !node.is_boolean()) return *value;
    throw std::invalid_argument(std::string("expected ") + expected);
  }

  static std::string text_of(const toml::node& node) { return value_of<std::string>(node, "text in quotes"); }

  static void convert(const toml::node& node, std::string& value) { value = text_of(node); }
  static void convert(const toml::node& node, double& value) { value = value_of<double>(node, "a number"); }
  static void convert(const toml::node& node, std::optional<double>& value) {
    convert(node, value.emplace());
  }
  static void convert(const toml::node& node, int& value) { value = value_of<int>(node, "a whole number"); }
  static void convert(const toml::node& node, std::size_t& value) {
    value = value_of<std::uint32_t>(node, "a whole number from 0 to 4294967295");
  }
  static void convert(const toml::node& node, bool& value) {
    if (!node.is_boolean()) throw std::invalid_argument("expected true or false");
    value = node.value_or(false);
  }
  static void convert(const toml::node& node, Parameters& values) {
    if (!node.is_table()) throw std::invalid_argument("expected a table, as in { nu = 3 }");
    for (const auto& [name, value] : *node.as_table()) convert(value, values[std::string(name.str())]);
  }
  static void convert(const toml::node& node, std::vector<Id>& ids) {
    if (!node.is_array()) throw std::invalid_argument("expected a list in [ ]");
    for (const toml::node& item : *node.as_array()) ids.push_back(text_of(item));
  }

  static void append(const toml::node& item, std::vector<double>& values) {
    convert(item, values.emplace_back());
  }
  static void append(const toml::node& item, std::vector<std::string>& names) {
    if (item.is_number()) return names.push_back(fmt::format("{}", item.value_or(0.0)));
    const auto text = value_of<std::string>(item, "a name or a number");
    for (const auto word : std::views::split(text, ','))
      names.push_back(host::column_name(std::string(word.begin(), word.end())));
  }

  /// A field that is a list takes one value alone too, or names with commas, as a flag does. Numbers in a
  /// list of texts become text.
  void convert(const toml::node& node, const host::Field& field) const {
    const auto read_into = [&]<class Place>(const Place& place) {
      if constexpr (std::is_same_v<Place, host::Choice>) {
        place.set(text_of(node));
      } else if constexpr (std::is_same_v<Place, host::Source*>) {
        place->name = beside_the_file(text_of(node));
      } else if constexpr (requires { place->emplace_back(); }) {
        if (!node.is_array()) return append(node, *place);
        for (const toml::node& item : *node.as_array()) append(item, *place);
      } else {
        convert(node, *place);
      }
    };
    std::visit(read_into, field);
  }

  std::string path_;
  std::size_t line_;
  std::map<std::string, const toml::node*> nodes_;
};

}  // namespace fusegrad::service
