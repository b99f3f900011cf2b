#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fusegrad/messages.hpp"
#include "host/io/csv_reader.hpp"
#include "host/io/gaps.hpp"
#include "host/io/reading.hpp"
#include "host/wire/json_reader.hpp"

namespace fusegrad::host {

using wire::Key;

/// A row that cannot be read. The rest of its file may be fine.
struct MalformedRow : std::runtime_error {
  using runtime_error::runtime_error;
};

/// What the rows of a file are about if it names no objects.
inline constexpr std::string_view kOnlyObject = "robot";

/// What a file is read for.
struct Content {
  bool targets = false;  ///< A target needs no covariance, and has no counter.
  /// For messages, the names of numbered axes. For targets, the axes to look for by name.
  std::vector<std::string> names{};
  bool needs_ids = true;  ///< Whether each row must be about an object with a name
  /// Targets that results are scored against. They may have times, may lack some of the axes, and may be
  /// poses.
  bool truth = false;
  std::string scene{};         ///< The column that has it, if any. Only targets may lack that column.
  bool poses = false;          ///< Truth that will take messages out of their senders' frames
  Reading* reading = nullptr;  ///< That of the whole run, if there is one
};

/// What a file's header says of its axes.
struct FileAxes {
  enum class Source : std::uint8_t { none, ros, columns };

  std::vector<std::string> names{};
  Source source = Source::none;  ///< Of the names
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

  /// Whether a time, and not a counter beside it, says which row is the newest.
  [[nodiscard]] virtual bool orders_by_time() const { return false; }

  /// A value that cannot be read is then no fault on the other axes.
  void keep_only(std::vector<bool> axes) { gaps_.keep_only(std::move(axes)); }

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
  EstimateReader(LineReader& lines, Content content) : content_(std::move(content)), lines_(lines) {}

  [[nodiscard]] Reading& reading() { return content_.reading != nullptr ? *content_.reading : own_reading_; }

  /// Finishes an estimate whose gaps have been noted. Throws for one that matters.
  void close_gaps(Estimate& estimate);

  [[nodiscard]] LineReader& lines() const { return lines_; }

  /// A time that is written as a number.
  virtual std::optional<double> seconds(std::string_view text) = 0;

  /// Throws if the row as a whole is broken, which explains a bad value better than the value does.
  virtual void check_row() const = 0;

  Content content_;
  Gaps gaps_;

 private:
  [[noreturn]] void refuse(Key key, std::string_view expected) const;

  LineReader& lines_;
  Reading own_reading_;
};

/// Moves to the first line that is neither blank nor a comment, and says whether it starts JSON Lines.
bool starts_as_json(LineReader& lines);

/// Why a value is not what was expected.
std::string unreadable(std::string_view name, std::string_view text, std::string_view expected);
std::string unreadable_number(std::string_view name, std::string_view text);

/// This starts under a header that `file` has found.
std::unique_ptr<EstimateReader> open_ros(LineReader& lines, std::unique_ptr<CsvReader> file,
                                         const Content& content);

/// Each of these starts at the current line.
std::unique_ptr<EstimateReader> open_csv(LineReader& lines, const Content& content);
std::unique_ptr<EstimateReader> open_json_lines(LineReader& lines, const Content& content);

}  // namespace fusegrad::host
