#pragma once

#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include <toml++/toml.h>

#include "host/options/options.hpp"

namespace fusegrad::service {

/// One table of a TOML file, read so that every fault gets its line. A key may have `-` for `_`.
class Section {
 public:
  Section(const toml::table& table, std::string path, const std::vector<std::string>& known_keys);

  [[nodiscard]] bool has(const std::string& key) const { return nodes_.contains(key); }

  /// If the key is there, calls `use(value)`. What that throws as `std::invalid_argument` gets the key's
  /// line.
  template <class Value, class Use>
  void with(const std::string& key, const Use& use) const {
    if (!has(key)) return;
    at_key(key, [&] {
      Value value{};
      convert(*nodes_.at(key), value);
      use(value);
    });
  }

  template <class Value>
  void read(const std::string& key, Value& into, const std::function<void()>& check = [] {}) const {
    with<Value>(key, [&](const Value& value) {
      into = value;
      check();
    });
  }

  template <class Number>
  void read_between(const std::string& key, Number& into, Number least, Number most) const {
    read(key, into, [&] {
      if (!(into >= least && into <= most))
        refuse_range(static_cast<double>(least), static_cast<double>(most));
    });
  }

  /// A field that is a list takes one value alone too. Numbers in a list of texts become text.
  void read_field(const std::string& key, const host::Field& field) const;

  /// Reads each option of `options.use` that is there, and calls `check` after each.
  void read_options(host::Options& options, const std::function<void()>& check = [] {}) const;

  /// Calls `action`, and gives what it throws as `std::invalid_argument` the line of the key, or else of the
  /// table.
  void at_key(const std::string& key, const std::function<void()>& action) const;

  /// Relative to the file.
  void read_path(const std::string& key, std::string& into) const;

  /// At the key's line if it is there, and else at the table's.
  [[noreturn]] void refuse(const std::string& key, const std::string& cause) const;

 private:
  static void convert(const toml::node& node, std::string& value);
  static void convert(const toml::node& node, bool& value);
  static void convert(const toml::node& node, double& value);
  static void convert(const toml::node& node, int& value);
  static void convert(const toml::node& node, std::size_t& value);
  static void convert(const toml::node& node, std::optional<double>& value) {
    convert(node, value.emplace());
  }
  static void convert(const toml::node& node, Parameters& values);

  template <class Value>
  static void convert(const toml::node& node, std::vector<Value>& values) {
    if (!node.is_array()) throw std::invalid_argument("expected a list in [ ]");
    for (const toml::node& item : *node.as_array()) convert(item, values.emplace_back());
  }

  [[noreturn]] static void refuse_range(double least, double most);

  std::string path_;
  std::size_t line_;
  std::map<std::string, const toml::node*> nodes_;
};

}  // namespace fusegrad::service
