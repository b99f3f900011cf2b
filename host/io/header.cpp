#include "host/io/header.hpp"

#include <algorithm>
#include <cctype>
#include <stdexcept>
#include <utility>

#include <fmt/ranges.h>

#include "fusegrad/arrays.hpp"
#include "host/io/input_error.hpp"
#include "host/wire/digits.hpp"

namespace fusegrad::host {

std::string column_name(std::string_view cell) {
  const std::size_t first = cell.find_first_not_of("# ");  // NumPy starts a header with "# ".
  if (first == std::string_view::npos) return {};
  std::string name(cell.substr(first, cell.find_last_not_of(' ') + 1 - first));
  for (char& letter : name) {
    letter = letter == ' ' || letter == '-'
                 ? '_'
                 : static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return name;
}

bool is_label(std::string_view name) {
  return name == "sender" || name == "object" || name == "counter" || name == "time" || name == "epoch";
}

bool is_indexed(std::string_view name, std::string_view prefix) {
  return name.starts_with(prefix) && name.size() > prefix.size() &&
         name.find_first_not_of("0123456789_", prefix.size()) == std::string_view::npos;
}

std::vector<int> axis_positions(std::string_view setting, std::span<const std::string> words,
                                const std::vector<std::string>& names) {
  std::vector<int> found;
  for (const std::string& word : words) {
    const auto is_named = [&](const std::string& name) { return column_name(name) == column_name(word); };
    if (const auto named = std::ranges::find_if(names, is_named); named != names.end()) {
      found.push_back(static_cast<int>(named - names.begin()));
    } else if (const auto number = wire::parse_count(column_name(word))) {
      found.push_back(static_cast<int>(std::min<std::uint64_t>(*number, kMaxDim)));
    } else {
      throw std::invalid_argument(fmt::format("{} has '{}', but {}", setting, word,
                                              names.empty()
                                                  ? "the axes are numbered from 0; --names gives them names"
                                                  : fmt::format("the axes are {}", fmt::join(names, ","))));
    }
  }
  return found;
}

std::string listed_columns(std::span<const std::string> names) {
  constexpr std::size_t kMostListed = 24;
  std::string text;
  for (const std::string& name : names.first(std::min(names.size(), kMostListed)))
    text.append(text.empty() ? "" : ", ").append(excerpt(name));
  return names.size() > kMostListed ? fmt::format("{} and {} more", text, names.size() - kMostListed) : text;
}

Header::Header(std::span<const std::string> names, std::string file, std::size_t line)
    : names_(names), file_(std::move(file)), line_(line) {
  for (const std::string& name : names) columns_.emplace(name, columns_.size());
}

std::optional<Header::Column> Header::find(std::string_view name) const {
  const auto [first, last] = columns_.equal_range(name);
  if (first == last) return std::nullopt;
  if (std::next(first) != last) refuse(fmt::format("the header has the column {} twice", name));
  return first->second;
}

Header::Column Header::require(std::string_view name) const {
  if (const auto column = find(name)) return *column;
  refuse(fmt::format("the header has no column {}", name));
}

std::size_t Header::count(std::string_view prefix) const {
  return std::ranges::count_if(names_, [&](const auto& name) { return is_indexed(name, prefix); });
}

std::string Header::located(std::string_view text) const { return InputError(file_, line_, text).what(); }

void Header::refuse(std::string_view cause) const { throw InputError(file_, line_, cause); }

}  // namespace fusegrad::host
