#include "host/io/message_table.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "host/io/estimate_reader.hpp"

namespace fusegrad::host {
namespace {

/// Selecting only when the table has doubled keeps the time linear, and this keeps the calls few.
constexpr std::size_t kRowsBetweenSelections = 1 << 14;

template <class Field>
std::vector<Field> column_of(std::span<const MessageTable::Row> rows, Field MessageTable::Row::* field) {
  std::vector<Field> column(rows.size());
  std::ranges::transform(rows, column.begin(), field);
  return column;
}

}  // namespace

struct MessageTable::KeyColumns {
  EstimateReader::Column sender;
  EstimateReader::Column object;
  EstimateReader::Column counter;
  std::optional<EstimateReader::Column> epoch;
};

MessageTable::MessageTable(std::vector<std::string> paths, Keep keep, const Runtime& runtime)
    : paths_(std::move(paths)) {
  std::size_t next_selection = kRowsBetweenSelections;
  for (std::size_t file = 0; file < paths_.size(); ++file) {
    EstimateReader reader(paths_[file], EstimateReader::Covariance::required);
    const KeyColumns columns{.sender = reader.require("sender"),
                             .object = reader.require("object"),
                             .counter = reader.require("counter"),
                             .epoch = reader.find("epoch")};
    if (file == 0) first_dim_ = reader.dim();
    while (reader.next()) {
      add_row(reader, columns, file);
      if (keep == Keep::newest && rows_.size() >= next_selection) {
        keep_newest(runtime);
        next_selection = 2 * rows_.size() + kRowsBetweenSelections;
      }
    }
  }
  if (keep == Keep::newest) keep_newest(runtime);
}

void MessageTable::add_row(EstimateReader& reader, const KeyColumns& columns, std::size_t file) {
  ++rows_read_;
  try {
    rows_.push_back({.sender = senders_.number(reader.id(columns.sender)),
                     .object = objects_.number(reader.id(columns.object)),
                     .counter = reader.count(columns.counter),
                     .epoch = columns.epoch ? reader.count(*columns.epoch) : 0,
                     .file = file,
                     .line = reader.line(),
                     .start = numbers_.size(),
                     .dim = 0});
    const Estimate& estimate = reader.estimate();
    numbers_.insert(numbers_.end(), estimate.mean.begin(), estimate.mean.end());
    numbers_.insert(numbers_.end(), estimate.cov.begin(), estimate.cov.end());
    rows_.back().dim = estimate.mean.size();
  } catch (const MalformedRow& fault) {
    rejects_.push_back({.file = file,
                        .line = reader.line(),
                        .sender = Id(read_id(reader.text(columns.sender))),
                        .object = Id(read_id(reader.text(columns.object))),
                        .counter = std::string(reader.text(columns.counter)),
                        .reason = Status::malformed,
                        .cause = fault.what()});
  }
}

void MessageTable::keep_newest(const Runtime& runtime) {
  const std::vector<Index> kept = runtime.newest({.sender = column_of(rows(), &Row::sender),
                                                  .object = column_of(rows(), &Row::object),
                                                  .counter = column_of(rows(), &Row::counter),
                                                  .epoch = column_of(rows(), &Row::epoch)});
  if (kept.size() == rows_.size()) return;
  std::vector<Row> kept_rows;
  std::vector<double> kept_numbers;
  for (const Index position : kept) {
    Row row = rows_[position];
    const auto values = std::span(numbers_).subspan(row.start, row.dim + row.dim * row.dim);
    row.start = kept_numbers.size();
    kept_numbers.insert(kept_numbers.end(), values.begin(), values.end());
    kept_rows.push_back(row);
  }
  const auto readable = [](const Row& row) { return row.dim > 0; };
  superseded_ += std::ranges::count_if(rows_, readable) - std::ranges::count_if(kept_rows, readable);
  rows_ = std::move(kept_rows);
  numbers_ = std::move(kept_numbers);
}

EstimateView MessageTable::estimate(const Row& row) const {
  const auto values = std::span(numbers_).subspan(row.start);
  return {.mean = values.first(row.dim), .cov = values.subspan(row.dim, row.dim * row.dim)};
}

void MessageTable::set_aside(const Row& row, Status reason, std::string cause) {
  if (row.dim == 0) return;
  rejects_.push_back({.file = row.file,
                      .line = row.line,
                      .sender = sender(row),
                      .object = object(row),
                      .counter = std::to_string(row.counter),
                      .reason = reason,
                      .cause = std::move(cause)});
}

std::vector<Reject> MessageTable::take_rejects() {
  std::ranges::sort(rejects_, {}, [](const Reject& reject) { return std::pair(reject.file, reject.line); });
  return std::exchange(rejects_, {});
}

}  // namespace fusegrad::host
