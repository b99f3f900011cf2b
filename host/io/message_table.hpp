#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fusegrad/loss_node.hpp"
#include "host/arrays/estimate_view.hpp"
#include "host/io/refusals.hpp"

namespace fusegrad::host {

struct ReadOptions {
  Keep keep = Keep::newest;
  bool keeps_sightings =
      false;  ///< Whether nothing supersedes a row of a file that has a range and a bearing
  bool keeps_uncounted = false;       ///< Whether nothing supersedes a row that has no counter
  bool drops_repeats = false;         ///< Whether rows that are the same in all that they say count once
  std::vector<std::string> names{};   ///< For the axes of files that number them
  std::string_view time_needed_by{};  ///< If not empty, the option for which every row must have a time
  std::string scene{};    ///< If not empty, the column within whose values an object's label holds
  bool needs_ids = true;  ///< If false, a row with no object is about one of its own
  /// Whether a row whose ids, counter or time cannot be read is kept too, with no numbers, so that it can get
  /// a row of results.
  bool keeps_malformed = false;
  /// Rows for which this holds are only counted.
  std::function<bool(std::string_view sender, double time)> is_too_late{};
  /// The senders that `senders_file` describes. If there are any, some message must be from one of them.
  std::vector<Id> listed_senders{};
  std::string senders_file{};
  Reading* reading = nullptr;  ///< What the run's readers share
};

/// A row that was set aside. Its ids and counter are text, as a malformed row may have anything there.
struct Reject {
  std::size_t file;
  std::size_t line;
  Id sender;
  Id object;
  std::string counter;
  Status reason;
  std::string cause{};
};

/// Returns a message's scene. Without a column of scenes, every message is in the one scene "0".
inline std::string_view scene_of(const MessageBatch& messages, Index row) {
  return messages.scene.empty() ? "0" : messages.scenes[messages.scene[row]];
}

/// The kept messages of some sources, where each came from, and a count of every other row.
class MessageTable {
 public:
  /// What shows which of a key's rows is the newest. A malformed row that is kept has no order.
  enum class Order : std::uint8_t { counter, time, position, none };

  struct Origin {
    std::size_t line;
    std::size_t first_line;  ///< Where the row's sender and object first appear
    std::uint32_t file;
    Order order;
  };

  /// Is called after each megabyte or so of input, and may `take_rejects` and `forget_rows`.
  using Observer = std::function<void(MessageTable&)>;

  /// With `Keep::newest`, the superseded rows of files are dropped along the way, so memory follows the keys.
  /// Throws `InputError` for a source that cannot be used. The options must have a `reading`.
  MessageTable(std::vector<Source> sources, ReadOptions options, const Runtime& runtime,
               const Observer& observer = {});

  /// A message whose numbers cannot be read has none. It is set aside already, and stays so that no older
  /// message stands in. One that has no counter gets its position among all the rows, from 1.
  [[nodiscard]] const MessageBatch& batch() const { return batch_; }
  [[nodiscard]] std::span<const Origin> origins() const { return origins_; }
  [[nodiscard]] std::size_t size() const { return origins_.size(); }

  /// The axes of all the sources, in the order in which they appear. Once every source is read, each message
  /// has all these axes, and those that its source lacks are unmeasured.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  /// Whether a source still unread could add to the names.
  [[nodiscard]] bool names_may_change() const { return !names_.empty() && files_.size() < sources_.size(); }
  /// Whether some source's own columns have names, as the results then do.
  [[nodiscard]] bool has_named_columns() const { return has_named_columns_; }
  /// Whether the orientation came first as a quaternion, as it then goes out.
  [[nodiscard]] bool has_quaternions() const { return has_quaternions_; }
  /// The last source's columns, by their names after any `rename`. Empty for JSON Lines.
  [[nodiscard]] const std::vector<std::string>& header() const { return header_; }

  void set_aside(Index row, Status reason, std::string cause = {});
  /// Throws `InputError`, with the message's file and line.
  [[noreturn]] void refuse(Index row, std::string_view cause) const;

  /// Returns the rejects since the last call, in the order of the sources.
  [[nodiscard]] std::vector<Reject> take_rejects();
  [[nodiscard]] std::size_t waiting_rejects() const { return rejects_.size(); }

  /// Drops the messages and ids so far, so that `Keep::all` can stream.
  void forget_rows();

  /// The d of the first header or, in JSON Lines, of the first row that can be read. Until then, 0.
  [[nodiscard]] int first_dim() const { return first_dim_; }
  [[nodiscard]] int largest_dim() const;
  [[nodiscard]] bool has_epochs() const { return has_epochs_; }
  [[nodiscard]] bool lacked_a_sender() const { return lacked_a_sender_; }
  [[nodiscard]] bool has_every_object() const { return has_every_object_; }
  [[nodiscard]] bool lacked_an_object() const { return file_without_objects_.has_value(); }

  /// Whether a ROS export lost its names, and so its angles, beside a file that has none.
  [[nodiscard]] bool lost_ros_names() const;

  /// Whether some message so far is from one of `ReadOptions::listed_senders`.
  [[nodiscard]] bool has_listed_sender() const { return has_listed_sender_; }
  /// Throws `InputError` if there are messages, and none is.
  void require_listed_sender() const;

  std::size_t rows_read = 0;
  std::size_t bytes_read = 0;
  std::size_t superseded = 0;  ///< A job adds the rows that it finds no use for.
  std::size_t too_late = 0;

 private:
  /// What a row says beside its numbers.
  struct MessageHeader {
    Index sender = 0;
    Index object = 0;
    Index scene = 0;
    std::uint64_t counter = 0;
    std::uint64_t epoch = 0;
    double time = NAN;
    Order order = Order::position;
  };

  struct File {
    std::vector<std::string> names;  ///< The file's axes, if it names them
    bool has_sightings = false;
    std::string unread_time{};  ///< A heading that may be its times, if it has none
  };

  class ColumnReader;

  void read_source(const Id& sender, const Runtime& runtime, const Observer& observer);
  void note_meanings(const EstimateReader& reader, const std::vector<bool>& kept);
  void check_units(std::size_t line, double time, EstimateView estimate, EstimateView pose) const;
  void check_unread(EstimateReader& reader);
  void note_listed_senders();
  void note_axes(const EstimateReader& reader, const std::string& path);
  [[nodiscard]] std::vector<bool> kept_axes(int dim) const;
  void align_axes();
  std::string_view object_of(const EstimateReader& reader);
  std::optional<MessageHeader> read_header(EstimateReader& reader);
  void read_row(EstimateReader& reader);
  void read_columns(EstimateReader& reader, ColumnTable& table, const TableLayout& layout);
  void append(const MessageHeader& header, std::size_t line, EstimateView estimate, EstimateView pose);
  /// Appends all but the ids and the numbers.
  void append_header(const MessageHeader& header, std::size_t line);
  void keep(std::span<const Index> rows);
  void supersede_all_but(std::span<const Index> rows);
  [[nodiscard]] bool can_be_superseded(const Origin& origin) const;
  void keep_newest(const Runtime& runtime);
  void drop_repeats();
  void check_orders() const;
  [[nodiscard]] std::size_t bytes_held() const { return origins().size_bytes() + batch_.bytes(); }

  std::vector<Source> sources_;
  ReadOptions options_;
  std::uint32_t file_ = 0;  ///< The source that is being read
  Id files_sender_;         ///< The sender of that source's rows that name none
  std::vector<File> files_;
  std::vector<int> doubtful_angles_;  ///< The source's axes that may turn out to be in degrees
  std::vector<int> radian_axes_;  ///< The axes that a ROS export has in radians, in a run that has degrees
  HiddenIds hidden_ids_;
  bool has_listed_sender_ = false;
  Id unlisted_sender_;
  /// Selecting only when the table has doubled keeps the time linear, and this keeps the calls few.
  static constexpr std::size_t kBytesBetweenSelections = 1 << 21;
  static constexpr std::size_t kBytesBetweenObservations = 1 << 21;
  std::size_t next_selection_ = kBytesBetweenSelections;
  std::size_t next_observation_ = kBytesBetweenObservations;
  std::vector<std::string> names_;
  std::vector<std::string> header_;
  bool has_named_columns_ = false;
  bool has_quaternions_ = false;
  std::optional<Orientation> other_form_;  ///< The source's orientation, if an earlier one had the other form
  bool needs_aligning_ = false;  ///< Whether the source lacks some of the names, or has them in another order
  MessageBatch batch_;
  std::vector<Origin> origins_;
  std::vector<Reject> rejects_;
  int first_dim_ = 0;
  bool has_epochs_ = false;
  bool lacked_a_sender_ = false;
  std::optional<std::uint32_t> file_without_objects_;  ///< The latest
  bool has_every_object_ = true;
  std::string own_object_;  ///< The object of a row that has none
};

/// Returns the largest d in the headers of those files that can be read twice, or 0.
int largest_stated_dim(std::span<const std::string> paths, Reading& reading);

}  // namespace fusegrad::host
