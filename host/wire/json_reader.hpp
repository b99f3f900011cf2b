/// The objects of a JSON text, as far as messages use them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace fusegrad::wire {

inline constexpr std::size_t kLongestJson = std::size_t{16} << 20;  // Twice what the largest d needs
inline constexpr int kDeepestJson = 16;                             // An array of messages needs 4.

/// The keys that are read. Any other is passed over.
enum class Key : std::uint8_t {
  sender,
  object,
  counter,
  epoch,
  time,
  scene,
  type,
  channel,
  mode,
  reason,
  command,
  cost,
  mean,
  cov,
  gradient,
  grad_cov,
  pose,
  pose_cov,
  names,
  grad_time,
  members,
  covariance,  ///< Only a mistake for `cov`
};

inline constexpr std::array<std::string_view, 22> kKeyNames{
    "sender", "object",   "counter", "epoch",     "time",    "scene",     "type",     "channel",
    "mode",   "reason",   "command", "cost",      "mean",    "cov",       "gradient", "grad_cov",
    "pose",   "pose_cov", "names",   "grad_time", "members", "covariance"};

inline std::string_view name_of(Key key) { return kKeyNames[static_cast<std::size_t>(key)]; }

bool is_utf8(std::string_view text);

/// Inside an array, a number may also be quoted or be `Infinity` or `NaN`, as Python writes them, and `null`
/// is NaN. Elsewhere `null` is as if the key were absent.
class JsonObject {
 public:
  /// Why the item as a whole cannot be used, or else empty.
  [[nodiscard]] std::string_view fault() const { return fault_; }

  [[nodiscard]] bool has(Key key) const { return (*this)[key].kind != Kind::absent; }

  /// A string's content, a number's digits, or an array of `names` with commas between them. It is empty for
  /// any other value.
  [[nodiscard]] std::optional<std::string_view> text(Key key) const;

  /// Empty unless the value is 1 to `kMaxDim` numbers, in a flat array or as one row or column.
  [[nodiscard]] std::span<const double> vector(Key key) const;

  /// Empty unless the value is `dim` arrays of `dim` numbers, one array of them all, or one of the upper
  /// triangle's rows.
  [[nodiscard]] std::span<const double> matrix(Key key, std::size_t dim) const;

  /// The keys that are not read, each with its value if that is a string or a number.
  [[nodiscard]] std::span<const std::pair<std::string_view, std::string_view>> others() const {
    return others_;
  }

 private:
  friend class JsonReader;

  enum class Kind : std::uint8_t { absent, text, numbers, other };

  struct Value {
    Kind kind = Kind::absent;
    std::string_view text;
    std::vector<double> numbers;
    std::size_t rows = 0;                  ///< 0 if the array is flat
    mutable std::vector<double> mirrored;  ///< The whole of a triangle
  };

  const Value& operator[](Key key) const { return values_[static_cast<std::size_t>(key)]; }

  std::string fault_;
  std::array<Value, kKeyNames.size()> values_;
  std::string names_;
  std::vector<std::pair<std::string_view, std::string_view>> others_;
};

/// A key and its value as a table would have them. An array has one for each number: `pose_0`,
/// `pose_cov_0_1`.
using JsonCells = std::vector<std::pair<std::string, std::string>>;

/// Returns the cells of a text's one object, or of each object in its array. Any other text has none.
std::optional<std::vector<JsonCells>> read_json_cells(std::string_view text);

/// Keeps its buffers from one text to the next.
class JsonReader {
 public:
  using Visit = std::function<void(const JsonObject&)>;

  using Rename = std::function<std::string_view(std::string_view key)>;

  /// `rename`, if given, says which key each is to be read as.
  explicit JsonReader(Rename rename = {});
  ~JsonReader();

  /// Visits the text's one object, or each item of its array. Returns why the rest of the text cannot be
  /// read, or else nothing.
  [[nodiscard]] std::string read(std::string_view text, const Visit& visit);

 private:
  class Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace fusegrad::wire
