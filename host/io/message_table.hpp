#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "fusegrad/runtime.hpp"
#include "host/batch/estimate_view.hpp"
#include "host/batch/numbering.hpp"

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

/// The kept messages of some files, and an account of every other row.
class MessageTable {
 public:
  struct Row {
    Index sender;
    Index object;
    std::uint64_t counter;
    std::uint64_t epoch;
    std::size_t file;
    std::size_t line;
    std::size_t start;  ///< Of its numbers
    /// 0 if its numbers cannot be read. It is set aside already, and stays so that no older row stands in.
    std::size_t dim;
  };

  /// With `Keep::newest`, superseded rows are dropped along the way, so memory follows the keys.
  MessageTable(std::vector<std::string> paths, Keep keep, const Runtime& runtime);

  [[nodiscard]] std::span<const Row> rows() const { return rows_; }
  [[nodiscard]] const Id& sender(const Row& row) const { return senders_[row.sender]; }
  [[nodiscard]] const Id& object(const Row& row) const { return objects_[row.object]; }
  [[nodiscard]] EstimateView estimate(const Row& row) const;

  void set_aside(const Row& row, Status reason, std::string cause = {});

  /// In the order of the files.
  [[nodiscard]] std::vector<Reject> take_rejects();

  [[nodiscard]] const std::vector<std::string>& paths() const { return paths_; }
  [[nodiscard]] int first_dim() const { return first_dim_; }
  [[nodiscard]] std::size_t rows_read() const { return rows_read_; }
  [[nodiscard]] std::size_t superseded() const { return superseded_; }

 private:
  struct KeyColumns;

  void add_row(EstimateReader& reader, const KeyColumns& columns, std::size_t file);
  void keep_newest(const Runtime& runtime);

  std::vector<std::string> paths_;
  Numbering senders_;
  Numbering objects_;
  std::vector<Row> rows_;
  std::vector<double> numbers_;
  std::vector<Reject> rejects_;
  int first_dim_ = 0;
  std::size_t rows_read_ = 0;
  std::size_t superseded_ = 0;
};

}  // namespace fusegrad::host
