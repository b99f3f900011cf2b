#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fusegrad/messages.hpp"
#include "host/io/gaps.hpp"
#include "host/io/reading.hpp"
#include "host/io/source.hpp"
#include "host/wire/json_reader.hpp"

namespace fusegrad::host {

using wire::Key;
struct TableLayout;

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
  std::vector<int> angles{};  ///< For targets, the axes that wrap, counted as `names` are
  bool needs_ids = true;      ///< Whether each row must be about an object with a name
  /// Targets that results are scored against. They may have times, may lack some of the axes, and may be
  /// poses.
  bool truth = false;
  std::string scene{};         ///< The column that has it, if any. Only targets may lack that column.
  bool poses = false;          ///< Truth that will take messages out of their senders' frames
  Reading* reading = nullptr;  ///< What the run's readers share, if anything
  bool may_move = false;       ///< Targets that may have times, as the truth may
};

/// A cell that nothing reads. Its text is empty if it is a number.
struct UnreadCell {
  std::string_view heading;
  std::string_view text;
};

/// What a file's header says of its axes.
struct FileAxes {
  enum class Source : std::uint8_t { none, ros, columns };

  std::vector<std::string> names{};
  Source source = Source::none;  ///< Where the names come from
  bool had_a_quaternion = false;
};

/// A file with an estimate in each row: what messages and targets, and CSV and JSON Lines, have in common. A
/// fault of the whole file throws `InputError`, and one of a row `MalformedRow`.
class EstimateReader {
 public:
  /// Reads as far as the header. The reader must not outlive the input.
  static std::unique_ptr<EstimateReader> open(Input& input, const Content& content = {});

  EstimateReader(const EstimateReader&) = delete;
  EstimateReader& operator=(const EstimateReader&) = delete;
  virtual ~EstimateReader() = default;

  /// The d of every row, or 0 if the format does not say.
  [[nodiscard]] virtual int dim() const = 0;

  [[nodiscard]] virtual FileAxes axes() const { return {}; }

  /// The table that is read, and which of its columns hold what. Either is null if the format has none.
  [[nodiscard]] virtual Table* table() { return nullptr; }
  [[nodiscard]] virtual const TableLayout* layout() const { return nullptr; }

  /// Whether a time, and not a counter beside it, says which row is the newest.
  [[nodiscard]] virtual bool orders_by_time() const { return false; }

  /// A value that cannot be read is then no fault on the other axes.
  void keep_only(std::vector<bool> axes) { gaps_.keep_only(std::move(axes)); }

  /// Calls `visit` at each row, which the other members then describe.
  virtual void for_each_row(const std::function<void()>& visit) = 0;

  /// Like `for_each_row`, for a file in which no row may be passed over. A `MalformedRow` becomes an
  /// `InputError`.
  void require_each_row(const std::function<void()>& visit);

  [[nodiscard]] virtual std::size_t line() const = 0;

  /// A sender, object, counter, epoch, time or scene as it is written. There is none if the file does without
  /// it, and it is empty if only this row does.
  [[nodiscard]] virtual std::optional<std::string_view> text(Key key) const = 0;

  /// Valid until the next row. A target's covariance may be empty.
  virtual const Estimate& estimate() = 0;

  /// The pose of the sender's platform, valid until the next row. It is empty if the file has no poses. It is
  /// NaN if only this row has none.
  virtual const Estimate& pose() = 0;

  /// The row's cells that are not read, valid until the next call.
  virtual std::span<const UnreadCell> unread_cells() { return {}; }

  [[nodiscard]] std::string_view id(Key key) const;
  [[nodiscard]] std::uint64_t count(Key key) const;

  /// In seconds.
  double time();

  /// The row's time in seconds, or NaN if there is none that can be read.
  double time_if_any();

  /// Whether the format says that angles are in radians.
  [[nodiscard]] bool is_in_radians() const { return axes().source == FileAxes::Source::ros; }

 protected:
  EstimateReader(std::string name, Content content) : content_(std::move(content)), name_(std::move(name)) {}

  [[nodiscard]] Reading& reading() { return content_.reading != nullptr ? *content_.reading : own_reading_; }

  /// Finishes an estimate whose gaps have been noted. Throws for one that matters.
  void close_gaps(Estimate& estimate);

  /// The row's time, if it is written as a number.
  virtual std::optional<double> seconds() = 0;
  /// Whether that number is in the run's unit, where a stamp or a stored date has its own.
  [[nodiscard]] virtual bool has_plain_times() const { return true; }

  /// Throws if the row as a whole is broken, which explains a bad value better than the value does.
  virtual void check_row() const = 0;

  Content content_;
  Gaps gaps_;

 private:
  [[noreturn]] void refuse(Key key, std::string_view expected) const;

  std::string name_;
  Reading own_reading_;
};

/// Why a value is not what was expected.
std::string unreadable(std::string_view name, std::string_view text, std::string_view expected);
std::string unreadable_number(std::string_view name, std::string_view text);

/// One reader for each format. `open_ros` starts under the table's header, and the others at the current
/// line.
std::unique_ptr<EstimateReader> open_ros(std::unique_ptr<Table> file, const Content& content);
std::unique_ptr<EstimateReader> open_table(Input& input, const Content& content);
std::unique_ptr<EstimateReader> open_json_lines(LineReader& lines, const Content& content);

}  // namespace fusegrad::host
