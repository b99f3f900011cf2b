/// How a mistake in an expression is shown.
#include <algorithm>
#include <cctype>
#include <utility>

#include "engine/compiler/parser.hpp"
#include "fusegrad/cost.hpp"

namespace fusegrad {
namespace {

/// Levenshtein's, with an edit counted as 4.
std::size_t distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  for (std::size_t j = 0; j <= b.size(); ++j) row[j] = 4 * j;
  for (const char letter : a) {
    std::size_t diagonal = std::exchange(row[0], row[0] + 4);
    for (std::size_t j = 0; j < b.size(); ++j) {
      const std::size_t other = std::tolower(letter) == std::tolower(b[j]) ? 1 : 4;
      const std::size_t changed = diagonal + (letter == b[j] ? 0 : other);
      diagonal = std::exchange(row[j + 1], std::min({changed, row[j] + 4, row[j + 1] + 4}));
    }
  }
  return row.back();
}

std::string with_caret(std::string_view source, std::size_t column, std::string_view cause) {
  constexpr std::size_t kEachSide = 60;
  const std::size_t start = column - std::min(column, kEachSide);
  std::string shown(source.substr(start, 2 * kEachSide));
  std::ranges::replace_if(shown, [](unsigned char c) { return c < ' '; }, ' ');
  std::string message = "column ";
  message.append(std::to_string(column)).append(": ").append(cause).append("\n  ").append(shown);
  return message.append("\n  ").append(column - 1 - start, ' ').append("^");
}

}  // namespace

CompileError::CompileError(std::string_view source, std::size_t column, std::string_view cause)
    : invalid_argument(with_caret(source, column, cause)), column_(column) {}

const std::string& engine::nearest_name(std::string_view name, const std::vector<std::string>& known) {
  return *std::ranges::min_element(known, {}, [name](const std::string& other) {
    const bool is_part = name.size() >= 3 && other.find(name) != std::string::npos;  // As det is of logdet
    return std::pair(!is_part, distance(name, other));
  });
}

}  // namespace fusegrad
