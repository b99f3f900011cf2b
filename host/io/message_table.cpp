#include "host/io/message_table.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <filesystem>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include <fmt/ranges.h>

#include "host/io/estimate_reader.hpp"
#include "host/io/input_error.hpp"
#include "host/wire/digits.hpp"

namespace fusegrad::host {
namespace {

namespace fs = std::filesystem;
using Row = MessageTable::Row;

/// Selecting only when the table has doubled keeps the time linear, and this keeps the calls few.
constexpr std::size_t kBytesBetweenSelections = 1 << 21;
constexpr std::size_t kBytesBetweenObservations = 1 << 21;
constexpr std::size_t kNumbersInASlice = 1 << 16;

template <class Field>
std::vector<Field> column_of(std::span<const Row> rows, Field Row::* field) {
  std::vector<Field> column(rows.size());
  std::ranges::transform(rows, column.begin(), field);
  return column;
}

/// The sender of each file that names none: its name without folder or ending, unless two would then be one.
std::vector<Id> senders_of(const std::vector<std::string>& paths) {
  std::vector<Id> senders;
  std::map<Id, std::set<fs::path>> files_named;
  for (const std::string& path : paths) {
    senders.push_back(path == "-" ? "stdin" : fs::path(path).stem().string());
    files_named[senders.back()].insert(fs::absolute(path).lexically_normal());
  }
  for (std::size_t file = 0; file < paths.size(); ++file) {
    if (files_named[senders[file]].size() > 1) senders[file] = paths[file];
  }
  return senders;
}

/// The bits of a number, made to sort as it does.
std::uint64_t rank_of(double seconds) {
  constexpr std::uint64_t kSign = std::uint64_t{1} << 63;
  const auto bits = std::bit_cast<std::uint64_t>(seconds);
  return seconds < 0 ? ~bits : bits | kSign;
}

Estimate on_all_axes(EstimateView estimate, const std::vector<std::string>& own,
                     const std::vector<std::string>& all) {
  const std::size_t dim = all.size();
  Estimate wide{.mean = std::vector<double>(dim), .cov = std::vector<double>(dim * dim)};
  for (std::size_t i = 0; i < dim; ++i) wide.cov[i * dim + i] = INFINITY;
  std::vector<std::size_t> place;
  place.reserve(own.size());
  for (const std::string& name : own) place.push_back(std::ranges::find(all, name) - all.begin());
  for (std::size_t i = 0; i < own.size(); ++i) {
    wide.mean[place[i]] = estimate.mean[i];
    for (std::size_t j = 0; j < own.size(); ++j)
      wide.cov[place[i] * dim + place[j]] = estimate.cov[i * own.size() + j];
  }
  return wide;
}

}  // namespace

MessageTable::MessageTable(std::vector<std::string> paths, ReadOptions options, const Runtime& runtime,
                           const Observer& observer)
    : paths_(std::move(paths)), options_(std::move(options)) {
  const Keep keep = options_.keep;
  const std::vector<Id> senders = senders_of(paths_);
  std::size_t next_selection = kBytesBetweenSelections;
  std::size_t next_observation = kBytesBetweenObservations;
  // What is held counts too, since a diagonal or an empty object is small only as text.
  const auto bytes_seen = [&] { return bytes_read_ + bytes_held() + std::span(rejects_).size_bytes(); };
  for (std::uint32_t file = 0; file < paths_.size(); ++file) {
    LineReader lines(paths_[file]);
    const auto reader = EstimateReader::open(lines, {.names = options_.names,
                                                     .needs_ids = options_.needs_ids,
                                                     .scene = options_.scene,
                                                     .reading = options_.reading});
    note_axes(*reader, paths_[file]);
    reader->keep_only(kept_axes(reader->dim()));
    if (first_dim_ == 0) first_dim_ = reader->dim();
    const std::size_t earlier_bytes = bytes_read_;
    reader->for_each_row([&] {
      add_row(*reader, file, senders[file]);
      bytes_read_ = earlier_bytes + lines.bytes_read();
      if (keep == Keep::newest && bytes_held() >= next_selection) {
        keep_newest(runtime);
        next_selection = 2 * bytes_held() + kBytesBetweenSelections;
      }
      if (observer && bytes_seen() >= next_observation) {
        observer(*this);
        next_observation = bytes_seen() + kBytesBetweenObservations;
      }
    });
  }
  if (keep == Keep::newest) keep_newest(runtime);
}

void MessageTable::note_axes(const EstimateReader& reader, const std::string& path) {
  using Source = FileAxes::Source;
  FileAxes axes = reader.axes();
  if (!options_.time_needed_by.empty() && reader.dim() > 0 && !reader.text(Key::time)) {
    throw InputError(path, reader.line(),
                     fmt::format("the header has no column time, which {} needs", options_.time_needed_by));
  }
  if (axes.source == Source::columns && paths_.size() == 1 && !options_.names.empty() &&
      axes.names != options_.names)
    throw std::invalid_argument(fmt::format("`names` is for numbered axes, but {} calls its own {}", path,
                                            fmt::join(axes.names, ",")));
  if (axes.source != Source::columns && !options_.names.empty()) axes.names = options_.names;
  if (!axes.names.empty() && reader.dim() > 0 && std::cmp_not_equal(axes.names.size(), reader.dim())) {
    throw std::invalid_argument(
        fmt::format("`names` has {} names, but {} has {} axes", axes.names.size(), path, reader.dim()));
  }
  has_named_columns_ = has_named_columns_ || axes.source == Source::columns;
  for (const std::string& name : file_names_.emplace_back(std::move(axes.names))) {
    if (std::ranges::count(names_, name) == 0) names_.push_back(name);
  }
  if (names_.size() > kMaxDim)
    throw InputError(path, fmt::format("the files have more than {} axes between them", kMaxDim));
  const auto unnamed = std::ranges::find_if(file_names_, &std::vector<std::string>::empty);
  if (unnamed != file_names_.end() && has_named_columns_) {
    throw std::invalid_argument(
        fmt::format("{} numbers its axes, and another file names them; name these with `names`",
                    paths_[unnamed - file_names_.begin()]));
  }
  if (unnamed != file_names_.end()) names_.clear();  // A ROS export then goes by position too.
  if (!names_.empty()) first_dim_ = static_cast<int>(names_.size());
  if (!names_.empty() && file_names_.size() == paths_.size()) align_axes();
}

/// Of the file that was opened last. A number counts the axes of all the files.
std::vector<bool> MessageTable::kept_axes(int dim) const {
  if (options_.reading == nullptr || options_.reading->options().axes.empty()) return {};
  const std::vector<std::string>& wanted = options_.reading->options().axes;
  const std::vector<std::string>& own = file_names_.back();
  std::vector<bool> kept(dim);
  for (int axis = 0; axis < dim; ++axis) {
    const auto number = names_.empty() ? axis : std::ranges::find(names_, own[axis]) - names_.begin();
    kept[axis] = std::ranges::any_of(wanted, [&](const std::string& word) {
      return wire::parse_count(word) == static_cast<std::uint64_t>(number) ||
             (!own.empty() && word == own[axis]);
    });
  }
  return kept;
}

bool MessageTable::lost_ros_names() const {
  return names_.empty() && !std::ranges::all_of(file_names_, &std::vector<std::string>::empty);
}

/// For the rows so far. Once the last file is open, rows are stored with all the axes.
void MessageTable::align_axes() {
  NumberStore aligned;
  for (Row& row : rows_) {
    if (row.dim == 0) continue;
    row.numbers =
        aligned.add(view_of(on_all_axes(row.estimate(), file_names_[row.file], names_)), row.pose());
    row.dim = names_.size();
  }
  numbers_ = std::move(aligned);
}

void MessageTable::add_numbers(EstimateReader& reader) {
  const std::vector<std::string>& own = file_names_.back();
  EstimateView estimate = view_of(reader.estimate());
  const EstimateView pose = view_of(reader.pose());
  if (!own.empty() && own.size() != estimate.mean.size())
    throw MalformedRow(
        fmt::format("mean has {} numbers, but there are {} names", estimate.dim(), own.size()));
  Estimate aligned;
  if (!names_.empty() && !names_may_change() && own != names_)
    estimate = view_of(aligned = on_all_axes(estimate, own, names_));
  Row& row = rows_.back();
  row.numbers = numbers_.add(estimate, pose);
  row.dim = estimate.dim();
  row.pose_size = pose.mean.size();
  row.has_pose_cov = !pose.cov.empty();
  if (first_dim_ == 0) first_dim_ = row.dim;
}

Index MessageTable::number_object(std::string_view scene, std::string_view object) {
  if (options_.scene.empty()) return ids_->objects.number(object);
  const Index scene_number = ids_->scenes.number(scene);
  const Index number = ids_->objects.number(fmt::format("{} {}", scene_number, object));
  if (std::cmp_equal(number, ids_->labels.size())) {
    ids_->labels.emplace_back(object);
    ids_->scene_of.push_back(scene_number);
  }
  return number;
}

std::string_view MessageTable::object_of(const EstimateReader& reader, std::uint32_t file) {
  if (!reader.text(Key::object)) {
    if (!options_.needs_ids) return own_object_ = std::to_string(rows_read_);
    file_without_objects_ = file;
    return kOnlyObject;
  }
  if (file_without_objects_ == file) {  // The first lines of JSON only lacked the key.
    file_without_objects_.reset();
    const auto is_of_file = [&](const Row& row) { return row.file == file; };
    for (const Row& row : rows_ | std::views::filter(is_of_file))
      set_aside(row, Status::malformed, "object is missing");
    std::erase_if(rows_, is_of_file);
  }
  return reader.id(Key::object);
}

void MessageTable::add_row(EstimateReader& reader, std::uint32_t file, const Id& files_sender) {
  ++rows_read_;
  try {
    Row row{.sender = 0,
            .object = 0,
            .counter = rows_read_,
            .epoch = 0,
            .rank = rows_read_,
            .line = reader.line(),
            .time = NAN,
            .numbers = nullptr,
            .file = file,
            .dim = 0,
            .order = Order::position,
            .pose_size = 0,
            .has_pose_cov = false};
    const bool has_sender = reader.text(Key::sender).has_value();
    lacked_a_sender_ = lacked_a_sender_ || !has_sender;
    const std::string_view sender = has_sender ? reader.id(Key::sender) : files_sender;
    const std::string_view object = object_of(reader, file);
    const std::string_view scene = options_.scene.empty() ? "" : reader.id(Key::scene);
    if (reader.text(Key::counter)) {
      row.order = Order::counter;
      row.rank = row.counter = reader.count(Key::counter);
    }
    if (reader.text(Key::time) && (row.order != Order::counter || reader.orders_by_time())) {
      row.order = Order::time;
      row.rank = rank_of(row.time = reader.time());
    }
    if (!options_.time_needed_by.empty() && !reader.text(Key::time)) {
      static_cast<void>(reader.estimate());
      throw InputError(paths_[file], reader.line(),
                       fmt::format("there is no time, which {} needs", options_.time_needed_by));
    }
    if (row.order != Order::time && options_.wants_time)
      row.time = options_.time_needed_by.empty() ? reader.time_if_any() : reader.time();
    if (options_.is_too_late && options_.is_too_late(sender, row.time)) {
      ++too_late_;
      return;
    }
    if (reader.text(Key::epoch)) {
      row.epoch = reader.count(Key::epoch);
      has_epochs_ = true;
    }
    row.sender = ids_->senders.number(sender);
    row.object = number_object(scene, object);
    rows_.push_back(row);
    add_numbers(reader);
  } catch (const MalformedRow& fault) {
    rejects_.push_back({.file = file,
                        .line = reader.line(),
                        .sender = Id(reader.text(Key::sender).value_or(files_sender)),
                        .object = Id(reader.text(Key::object).value_or("")),
                        .counter = std::string(reader.text(Key::counter).value_or("")),
                        .reason = Status::malformed,
                        .cause = fault.what()});
  }
}

/// Nothing says whether counter 7 is newer than half past nine.
void MessageTable::check_orders() const {
  if (std::ranges::all_of(rows_, [&](const Row& row) { return row.order == rows_[0].order; })) return;
  constexpr std::array kWords{"a counter", "only a time", "no counter or time"};
  std::map<std::pair<Index, Index>, const Row*> first_of;
  for (const Row& row : rows_) {
    const Row& first = *first_of.try_emplace({row.sender, row.object}, &row).first->second;
    if (first.order == row.order) continue;
    throw InputError(
        paths_[row.file], row.line,
        fmt::format("this row has {}, and {}:{} has {} for the same sender and object, so neither "
                    "is the newer; number them alike, or use --keep all",
                    kWords[static_cast<std::size_t>(row.order)], paths_[first.file], first.line,
                    kWords[static_cast<std::size_t>(first.order)]));
  }
}

void MessageTable::keep_newest(const Runtime& runtime) {
  check_orders();
  const std::vector<Index> kept = runtime.newest({.sender = column_of(rows(), &Row::sender),
                                                  .object = column_of(rows(), &Row::object),
                                                  .counter = column_of(rows(), &Row::rank),
                                                  .epoch = column_of(rows(), &Row::epoch)});
  if (kept.size() == rows_.size()) return;
  std::vector<Row> kept_rows;
  kept_rows.reserve(kept.size());
  NumberStore kept_numbers;
  for (const Index position : kept) {
    Row& row = kept_rows.emplace_back(rows_[position]);
    if (row.dim > 0) row.numbers = kept_numbers.add(row.estimate(), row.pose());
  }
  const auto readable = [](const Row& row) { return row.dim > 0; };
  superseded_ += std::ranges::count_if(rows_, readable) - std::ranges::count_if(kept_rows, readable);
  rows_ = std::move(kept_rows);
  numbers_ = std::move(kept_numbers);
}

std::span<const Row> MessageTable::slice_from(std::size_t first) const {
  std::size_t end = first;
  for (std::size_t numbers = 0; end < rows_.size() && numbers < kNumbersInASlice; ++end)
    numbers += rows_[end].dim * (rows_[end].dim + 1);
  return rows().subspan(first, end - first);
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

void MessageTable::forget_rows() {
  rows_.clear();
  numbers_ = {};
  ids_ = std::make_unique<Ids>();
}

std::size_t MessageTable::bytes_held() const { return rows().size_bytes() + numbers_.bytes(); }

int largest_stated_dim(std::span<const std::string> paths, Reading& reading) {
  int dim = 0;
  for (const std::string& path : paths) {
    if (path == "-" || !fs::is_regular_file(path)) continue;
    LineReader lines(path);
    dim = std::max(dim, EstimateReader::open(lines, {.reading = &reading})->dim());
  }
  return dim;
}

}  // namespace fusegrad::host
