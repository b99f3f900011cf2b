#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fusegrad/runtime.hpp"
#include "host/batch/estimate_view.hpp"
#include "host/batch/numbering.hpp"
#include "host/io/number_store.hpp"

namespace fusegrad::host {

class EstimateReader;

enum class Keep : std::uint8_t { newest, all };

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
    const double* numbers;
    std::uint32_t file;
    /// 0 if its numbers cannot be read. It is set aside already, and stays so that no older row stands in.
    std::uint16_t dim;
    Order order;

    [[nodiscard]] EstimateView estimate() const {
      return {.mean = {numbers, dim}, .cov = {numbers + dim, std::size_t{dim} * dim}};
    }
  };

  /// Is called after each megabyte or so of input, and may `take_rejects` and `forget_rows`.
  using Observer = std::function<void(MessageTable&)>;

  /// With `Keep::newest`, superseded rows are dropped along the way, so memory follows the keys. A path of
  /// "-" is standard input. Throws `InputError` for a file that cannot be used.
  MessageTable(std::vector<std::string> paths, Keep keep, const Runtime& runtime,
               const Observer& observer = {});

  [[nodiscard]] std::span<const Row> rows() const { return rows_; }

  /// As many rows from `first` on as are best computed together: few enough to stay in the cache.
  [[nodiscard]] std::span<const Row> slice_from(std::size_t first) const;

  [[nodiscard]] const Id& sender(const Row& row) const { return ids_->senders[row.sender]; }
  [[nodiscard]] const Id& object(const Row& row) const { return ids_->objects[row.object]; }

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
  [[nodiscard]] bool lacked_a_sender() const { return lacked_a_sender_; }

 private:
  struct Ids {
    Numbering senders;
    Numbering objects;
  };

  void add_row(EstimateReader& reader, std::uint32_t file, const Id& files_sender);
  void keep_newest(const Runtime& runtime);
  void check_orders() const;
  [[nodiscard]] std::size_t bytes_held() const;

  std::vector<std::string> paths_;
  std::unique_ptr<Ids> ids_ = std::make_unique<Ids>();
  std::vector<Row> rows_;
  NumberStore numbers_;
  std::vector<Reject> rejects_;
  int first_dim_ = 0;
  std::size_t rows_read_ = 0;
  std::size_t bytes_read_ = 0;
  std::size_t superseded_ = 0;
  bool lacked_a_sender_ = false;
};

/// The largest d in the headers of those files that can be read twice, or 0.
int largest_stated_dim(std::span<const std::string> paths);

}  // namespace fusegrad::host
