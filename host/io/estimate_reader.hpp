#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string_view>

#include "fusegrad/messages.hpp"
#include "host/io/line_reader.hpp"
#include "host/wire/json_reader.hpp"

namespace fusegrad::host {

using wire::Key;

/// A row that cannot be read. The rest of its file may be fine.
struct MalformedRow : std::runtime_error {
  using runtime_error::runtime_error;
};

/// A target needs no covariance, and has no counter.
enum class Content : std::uint8_t { messages, targets };

/// A file with an estimate in each row: what messages and targets, and CSV and JSON Lines, have in common. A
/// fault of the whole file throws `InputError`, and one of a row `MalformedRow`.
class EstimateReader {
 public:
  /// Reads as far as the header. The first line that is not blank shows the format.
  static std::unique_ptr<EstimateReader> open(LineReader& lines, Content content);

  EstimateReader(const EstimateReader&) = delete;
  EstimateReader& operator=(const EstimateReader&) = delete;
  virtual ~EstimateReader() = default;

  /// That of every row, or 0 if the format does not say.
  [[nodiscard]] virtual int dim() const = 0;

  /// Calls `visit` at each row, which the other members then describe.
  virtual void for_each_row(const std::function<void()>& visit) = 0;

  [[nodiscard]] virtual std::size_t line() const = 0;

  /// A sender, object, counter, epoch or time as it is written. There is none if the file does without it,
  /// and it is empty if only this row does.
  [[nodiscard]] virtual std::optional<std::string_view> text(Key key) const = 0;

  /// Valid until the next row. A target's covariance may be empty.
  virtual const Estimate& estimate() = 0;

  [[nodiscard]] std::string_view id(Key key) const;
  [[nodiscard]] std::uint64_t count(Key key) const;

  /// In seconds.
  double time();

 protected:
  explicit EstimateReader(LineReader& lines) : lines_(lines) {}

  [[nodiscard]] LineReader& lines() const { return lines_; }

  virtual std::optional<double> number(std::string_view text) = 0;

  /// Throws for a value that is not what was expected.
  [[noreturn]] static void refuse(std::string_view name, std::string_view text, std::string_view expected);

  /// Throws if the row as a whole is broken, which explains a bad value better than the value does.
  virtual void check_row() const = 0;

 private:
  [[noreturn]] void refuse(Key key, std::string_view expected) const;

  LineReader& lines_;
};

/// Each starts at the current line.
std::unique_ptr<EstimateReader> open_csv(LineReader& lines, Content content);
std::unique_ptr<EstimateReader> open_json_lines(LineReader& lines, Content content);

}  // namespace fusegrad::host
