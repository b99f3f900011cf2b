#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "fusegrad/messages.hpp"
#include "host/io/line_reader.hpp"
#include "host/wire/json_reader.hpp"

namespace fusegrad::host {

using wire::Key;

/// A row that cannot be read. The rest of its file may be fine.
struct MalformedRow : std::runtime_error {
  using runtime_error::runtime_error;
};

/// What a file is read for.
struct Content {
  bool targets = false;  ///< A target needs no covariance, and has no counter.
  /// For messages, the names of numbered axes. For targets, the axes to look for by name.
  std::vector<std::string> names{};
  bool needs_ids = true;  ///< Whether the file must say which object each row is about
  /// Targets that results are scored against. They may have times, may lack some of the axes, and may be
  /// poses.
  bool truth = false;
  std::string scene{};  ///< The column that has it, if any. Only targets may lack that column.
};

/// What a file's header says of its axes.
struct FileAxes {
  enum class Source : std::uint8_t { none, ros, columns };

  std::vector<std::string> names{};
  Source source = Source::none;  ///< Of the names
  std::string warning{};         ///< About columns that were passed over
};

/// A file with an estimate in each row: what messages and targets, and CSV and JSON Lines, have in common. A
/// fault of the whole file throws `InputError`, and one of a row `MalformedRow`.
class EstimateReader {
 public:
  /// Reads as far as the header. The first line that is not blank shows the format.
  static std::unique_ptr<EstimateReader> open(LineReader& lines, const Content& content = {});

  EstimateReader(const EstimateReader&) = delete;
  EstimateReader& operator=(const EstimateReader&) = delete;
  virtual ~EstimateReader() = default;

  /// That of every row, or 0 if the format does not say.
  [[nodiscard]] virtual int dim() const = 0;

  [[nodiscard]] virtual FileAxes axes() const { return {}; }

  /// Calls `visit` at each row, which the other members then describe.
  virtual void for_each_row(const std::function<void()>& visit) = 0;

  [[nodiscard]] virtual std::size_t line() const = 0;

  /// A sender, object, counter, epoch, time or scene as it is written. There is none if the file does without
  /// it, and it is empty if only this row does.
  [[nodiscard]] virtual std::optional<std::string_view> text(Key key) const = 0;

  /// Valid until the next row. A target's covariance may be empty.
  virtual const Estimate& estimate() = 0;

  /// Of the sender's platform, likewise. It is empty if the file has no poses, or its axes have no names. It
  /// is NaN if only this row has none.
  virtual const Estimate& pose() = 0;

  [[nodiscard]] std::string_view id(Key key) const;
  [[nodiscard]] std::uint64_t count(Key key) const;

  /// In seconds.
  double time();

  /// The same, or NaN if there is none that can be read.
  double time_if_any();

 protected:
  explicit EstimateReader(LineReader& lines) : lines_(lines) {}

  [[nodiscard]] LineReader& lines() const { return lines_; }

  /// A time that is written as a number.
  virtual std::optional<double> seconds(std::string_view text) = 0;

  /// Throws for a value that is not what was expected.
  [[noreturn]] static void refuse(std::string_view name, std::string_view text, std::string_view expected);

  /// Throws if the row as a whole is broken, which explains a bad value better than the value does.
  virtual void check_row() const = 0;

 private:
  [[noreturn]] void refuse(Key key, std::string_view expected) const;

  LineReader& lines_;
};

/// Each starts at the current line.
std::unique_ptr<EstimateReader> open_csv(LineReader& lines, const Content& content);
std::unique_ptr<EstimateReader> open_json_lines(LineReader& lines, const Content& content);

}  // namespace fusegrad::host
