#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fusegrad/runtime.hpp"
#include "host/batch/estimate_view.hpp"
#include "host/batch/numbering.hpp"
#include "host/io/estimate_reader.hpp"
#include "host/io/number_store.hpp"

namespace fusegrad::host {

enum class Keep : std::uint8_t { newest, all };

struct ReadOptions {
  Keep keep = Keep::newest;
  std::vector<std::string> names{};   ///< For the axes of files that number them
  bool wants_time = false;            ///< Whether to read times that the order of the rows does not need
  std::string_view time_needed_by{};  ///< If not empty, the flag for which every row must have one
  std::string scene{};    ///< If not empty, the column within whose values an object's label holds
  bool needs_ids = true;  ///< If not, a row with no object is about one of its own
  /// Rows for which this holds are only counted.
  std::function<bool(std::string_view sender, double time)> is_too_late{};
  Reading* reading = nullptr;  ///< That of the whole run, which gets the warnings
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

/// The kept messages of some CSV or JSON Lines files, and an account of every other row.
class MessageTable {
 public:
  /// What shows which of a key's rows is the newest.
  enum class Order : std::uint8_t { counter, time, position };

  struct Row {
    Index sender;
    Index object;
    std::uint64_t counter;  ///< If the file has none, the row's position among all, from 1.
    std::uint64_t epoch;
    std::uint64_t rank;  ///< The counter, or a number that sorts as the time does
    std::size_t line;
    double time;  ///< NaN if it has none, or none was wanted
    const double* numbers;
    std::uint32_t file;
    /// 0 if its numbers cannot be read. It is set aside already, and stays so that no older row stands in.
    std::uint16_t dim;
    Order order;
    std::uint8_t pose_size : 3;
    bool has_pose_cov : 1;

    [[nodiscard]] EstimateView estimate() const {
      return {.mean = {numbers, dim}, .cov = {numbers + dim, std::size_t{dim} * dim}};
    }

    [[nodiscard]] EstimateView pose() const {
      const std::size_t size = pose_size;
      const double* start = numbers + dim * (dim + 1);
      return {.mean = {start, size}, .cov = {start + size, has_pose_cov ? size * size : 0}};
    }
  };

  /// Is called after each megabyte or so of input, and may `take_rejects` and `forget_rows`.
  using Observer = std::function<void(MessageTable&)>;

  /// With `Keep::newest`, superseded rows are dropped along the way, so memory follows the keys. A path of
  /// "-" is standard input. Throws `InputError` for a file that cannot be used.
  MessageTable(std::vector<std::string> paths, ReadOptions options, const Runtime& runtime,
               const Observer& observer = {});

  /// Those of all the files, in the order in which they appear. Once every file is read, each row has all
  /// these axes, and those that its file lacks are unmeasured.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }

  /// Whether a file still unread could add to them.
  [[nodiscard]] bool names_may_change() const {
    return !names_.empty() && file_names_.size() < paths_.size();
  }

  /// Whether some file's own columns have names, as the results then do.
  [[nodiscard]] bool has_named_columns() const { return has_named_columns_; }

  [[nodiscard]] std::span<const Row> rows() const { return rows_; }

  /// As many rows from `first` on as are best computed together: few enough to stay in the cache.
  [[nodiscard]] std::span<const Row> slice_from(std::size_t first) const;

  [[nodiscard]] const Id& sender(const Row& row) const { return ids_->senders[row.sender]; }
  [[nodiscard]] const Id& object(const Row& row) const { return object(row.object); }
  [[nodiscard]] const Id& object(Index number) const {
    return options_.scene.empty() ? ids_->objects[number] : ids_->labels[number];
  }

  /// Without a column of scenes, every row is in the one scene "0".
  [[nodiscard]] Index scene_number(const Row& row) const {
    return options_.scene.empty() ? 0 : ids_->scene_of[row.object];
  }
  [[nodiscard]] std::string_view scene(const Row& row) const {
    return options_.scene.empty() ? std::string_view("0") : ids_->scenes[scene_number(row)];
  }

  void set_aside(const Row& row, Status reason, std::string cause = {});

  /// Those since the last call, in the order of the files.
  [[nodiscard]] std::vector<Reject> take_rejects();
  [[nodiscard]] std::size_t waiting_rejects() const { return rejects_.size(); }

  /// Drops the rows and ids so far, so that `Keep::all` can stream.
  void forget_rows();

  [[nodiscard]] const std::vector<std::string>& paths() const { return paths_; }

  /// The d of the first header or, in JSON Lines, of the first row that can be read. Until then, 0.
  [[nodiscard]] int first_dim() const { return first_dim_; }
  [[nodiscard]] std::size_t rows_read() const { return rows_read_; }
  [[nodiscard]] std::size_t bytes_read() const { return bytes_read_; }
  [[nodiscard]] std::size_t superseded() const { return superseded_; }
  [[nodiscard]] std::size_t too_late() const { return too_late_; }
  void count_as_superseded(std::size_t rows) { superseded_ += rows; }
  [[nodiscard]] bool has_epochs() const { return has_epochs_; }
  [[nodiscard]] bool lacked_a_sender() const { return lacked_a_sender_; }
  [[nodiscard]] bool lacked_an_object() const { return file_without_objects_.has_value(); }

  /// Whether a ROS export lost its names, and so its angles, beside a file that has none.
  [[nodiscard]] bool lost_ros_names() const;

 private:
  struct Ids {
    Numbering senders;
    Numbering objects;  ///< With scenes, each is a label in one scene, and has a place in the last two.
    Numbering scenes;
    std::deque<Id> labels;
    std::vector<Index> scene_of;
  };

  void note_axes(const EstimateReader& reader, const std::string& path);
  [[nodiscard]] std::vector<bool> kept_axes(int dim) const;
  void align_axes();
  std::string_view object_of(const EstimateReader& reader, std::uint32_t file);
  Index number_object(std::string_view scene, std::string_view object);
  void add_numbers(EstimateReader& reader);
  void add_row(EstimateReader& reader, std::uint32_t file, const Id& files_sender);
  void keep_newest(const Runtime& runtime);
  void check_orders() const;
  [[nodiscard]] std::size_t bytes_held() const;

  std::vector<std::string> paths_;
  ReadOptions options_;
  std::vector<std::vector<std::string>> file_names_;
  std::vector<std::string> names_;
  bool has_named_columns_ = false;
  std::unique_ptr<Ids> ids_ = std::make_unique<Ids>();
  std::vector<Row> rows_;
  NumberStore numbers_;
  std::vector<Reject> rejects_;
  int first_dim_ = 0;
  std::size_t rows_read_ = 0;
  std::size_t bytes_read_ = 0;
  std::size_t superseded_ = 0;
  std::size_t too_late_ = 0;
  bool has_epochs_ = false;
  bool lacked_a_sender_ = false;
  std::optional<std::uint32_t> file_without_objects_;  ///< The latest
  std::string own_object_;                             ///< Of the current row
};

/// The largest d in the headers of those files that can be read twice, or 0.
int largest_stated_dim(std::span<const std::string> paths, Reading& reading);

}  // namespace fusegrad::host
