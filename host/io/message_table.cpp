#include "host/io/message_table.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <map>
#include <set>
#include <utility>

#include <fmt/ranges.h>

#include "host/arrays/array_rows.hpp"
#include "host/arrays/degrees.hpp"
#include "host/arrays/forms.hpp"
#include "host/io/input_error.hpp"
#include "host/pipeline/groups.hpp"
#include "host/wire/digits.hpp"

namespace fusegrad::host {
namespace {

namespace fs = std::filesystem;

/// The sender of each file that names none: its name without folder or ending, unless two would then be one.
std::vector<Id> senders_of(const std::vector<Source>& sources) {
  std::vector<Id> senders;
  std::map<Id, std::set<fs::path>> files_named;
  for (const auto& [path, columns] : sources) {
    senders.push_back(path == "-" ? "stdin" : fs::path(path).stem().string());
    files_named[senders.back()].insert(fs::absolute(path).lexically_normal());
  }
  for (std::size_t file = 0; file < sources.size(); ++file) {
    if (files_named[senders[file]].size() > 1) senders[file] = sources[file].name;
  }
  return senders;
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

MessageTable::MessageTable(std::vector<Source> sources, ReadOptions options, const Runtime& runtime,
                           const Observer& observer)
    : sources_(std::move(sources)), options_(std::move(options)) {
  const std::vector<Id> senders = senders_of(sources_);
  for (; file_ < sources_.size(); ++file_) read_source(senders[file_], runtime, observer);
  note_listed_senders();
  if (options_.keep == Keep::newest) keep_newest(runtime);
  const bool has_only_newest =
      options_.keep == Keep::newest &&
      std::ranges::all_of(origins_, [&](const Origin& origin) { return can_be_superseded(origin); });
  if (options_.drops_repeats && !has_only_newest) drop_repeats();
}

/// `sender` stands in if the source names none.
void MessageTable::read_source(const Id& sender, const Runtime& runtime, const Observer& observer) {
  Input input(sources_[file_]);
  const auto reader = EstimateReader::open(input, {.names = options_.names,
                                                   .needs_ids = options_.needs_ids,
                                                   .scene = options_.scene,
                                                   .reading = options_.reading});
  files_sender_ = sender;
  header_ = reader->table() != nullptr ? reader->table()->header() : std::vector<std::string>();
  note_axes(*reader, input.name());
  const std::vector<bool> kept =
      kept_axes(reader->dim() > 0 ? reader->dim() : static_cast<int>(files_.back().names.size()));
  reader->keep_only(kept);
  note_meanings(*reader, kept);
  if (first_dim_ == 0) first_dim_ = reader->dim();
  auto* columns = dynamic_cast<ColumnTable*>(reader->table());
  if (columns != nullptr && reader->layout() != nullptr)
    return read_columns(*reader, *columns, *reader->layout());

  const std::size_t earlier_bytes = bytes_read;
  reader->for_each_row([&] {
    read_row(*reader);
    bytes_read = earlier_bytes + input.bytes_read();
    const std::size_t held = bytes_held();
    if (options_.keep == Keep::newest && held >= next_selection_) {
      keep_newest(runtime);
      next_selection_ = 2 * bytes_held() + kBytesBetweenSelections;
    }
    // What is held counts too, since a diagonal or an empty object is small only as text.
    const auto seen_with = [&](std::size_t bytes) {
      return bytes_read + bytes + std::span(rejects_).size_bytes();
    };
    if (observer && seen_with(held) >= next_observation_) {
      observer(*this);
      next_observation_ = seen_with(bytes_held()) + kBytesBetweenObservations;
    }
  });
}

/// `kept` is as `kept_axes` gives it.
void MessageTable::note_meanings(const EstimateReader& reader, const std::vector<bool>& kept) {
  File& file = files_.back();
  const Reading::Options& units = options_.reading->options();
  doubtful_angles_.clear();
  int sighted = 0;
  for (int axis = 0; axis < std::ssize(file.names); ++axis) {
    const std::string& name = file.names[axis];
    if (!kept.empty() && !kept[axis]) continue;
    sighted += name == "range" || name == "bearing" ? 1 : 0;
    if (!units.states_angles() && !reader.is_in_radians() &&
        (StateSpace::is_angle(name) || name == "elevation"))
      doubtful_angles_.push_back(axis);
  }
  file.has_sightings = sighted == 2;
  radian_axes_ =
      units.degrees && reader.is_in_radians() ? angular_axes(reader.axes().names) : std::vector<int>();
  for (const Header::Column column :
       reader.layout() != nullptr ? reader.layout()->unread : std::vector<std::size_t>()) {
    if (file.unread_time.empty() && looks_like_a_time(header_[column])) file.unread_time = header_[column];
  }
}

/// Stops at a pose that would be ignored, and at angles or a time that are probably in another unit.
void MessageTable::check_units(std::size_t line, double time, EstimateView estimate,
                               EstimateView pose) const {
  const Reading::Options& units = options_.reading->options();
  const Place place{sources_[file_].name, line};
  if (looks_finer_than_seconds(time) && units.ticks_in_a_second == 0 && !options_.time_needed_by.empty())
    refuse_time(place, time);
  for (const int axis : doubtful_angles_) {
    if (looks_like_degrees(estimate.mean[axis]) && estimate.cov[axis * (estimate.mean.size() + 1)] < 1e300)
      refuse_angle(place, files_.back().names[axis], estimate.mean[axis]);
  }
  if (pose.mean.empty()) return;
  if (files_.back().names.empty()) refuse_pose_without_names(place);
  for (std::size_t axis = pose.mean.size() == 6 ? 3 : 2; axis < pose.mean.size() && !units.states_angles();
       ++axis) {
    if (looks_like_degrees(pose.mean[axis]))
      refuse_angle(place, "the pose's " + pose_axes(pose.mean.size())[axis], pose.mean[axis]);
  }
}

void MessageTable::note_axes(const EstimateReader& reader, const std::string& path) {
  FileAxes axes = reader.axes();
  if (!options_.time_needed_by.empty() && reader.dim() > 0 && !reader.text(Key::time)) {
    throw InputError(path, reader.line(),
                     fmt::format("the header has no column time, which {} needs", options_.time_needed_by));
  }
  if (axes.source == FileAxes::Source::columns && sources_.size() == 1 && !options_.names.empty() &&
      axes.names != options_.names)
    throw std::invalid_argument(fmt::format("`names` is for numbered axes, but {} calls its own {}", path,
                                            fmt::join(axes.names, ",")));
  if (axes.source != FileAxes::Source::columns && !options_.names.empty()) axes.names = options_.names;
  if (!axes.names.empty() && reader.dim() > 0 && std::cmp_not_equal(axes.names.size(), reader.dim())) {
    throw std::invalid_argument(
        fmt::format("`names` has {} names, but {} has {} axes", axes.names.size(), path, reader.dim()));
  }
  const std::optional<Orientation> own = orientation_among(axes.names);
  const std::optional<Orientation> earlier = orientation_among(names_);
  other_form_ = own && earlier && own->form != earlier->form ? own : std::nullopt;
  if (other_form_) axes.names = in_other_form(axes.names);
  has_quaternions_ = has_quaternions_ || (axes.had_a_quaternion && !other_form_);
  has_named_columns_ = has_named_columns_ || axes.source == FileAxes::Source::columns;
  for (const std::string& name : files_.emplace_back(File{std::move(axes.names)}).names) {
    if (std::ranges::count(names_, name) == 0) names_.push_back(name);
  }
  if (names_.size() > kMaxDim)
    throw InputError(path, fmt::format("the files have more than {} axes between them", kMaxDim));
  const auto unnamed = std::ranges::find_if(files_, &std::vector<std::string>::empty, &File::names);
  if (unnamed != files_.end() && has_named_columns_) {
    throw std::invalid_argument(
        fmt::format("{} numbers its axes, and another file names them; name these with `names`",
                    sources_[unnamed - files_.begin()].name));
  }
  if (unnamed != files_.end()) names_.clear();  // A ROS export then goes by position too.
  if (!names_.empty()) first_dim_ = static_cast<int>(names_.size());
  const bool is_last = !names_.empty() && !names_may_change();
  if (is_last) align_axes();
  needs_aligning_ = is_last && files_.back().names != names_;
}

/// Flags the axes that are kept of the source that was opened last. A number counts the axes of all the
/// files.
std::vector<bool> MessageTable::kept_axes(int dim) const {
  if (options_.reading->options().axes.empty()) return {};
  const std::vector<std::string>& wanted = options_.reading->options().axes;
  const std::vector<std::string>& own = files_.back().names;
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
  return names_.empty() && !std::ranges::all_of(files_, &std::vector<std::string>::empty, &File::names);
}

/// Gives the messages so far all the axes. Those of the last source get them as they are read.
void MessageTable::align_axes() {
  Ragged mean;
  Ragged cov;
  for (std::size_t row = 0; row < size(); ++row) {
    const EstimateView own = view_of(batch_, row);
    const Estimate wide =
        own.dim() > 0 ? on_all_axes(own, files_[origins_[row].file].names, names_) : Estimate();
    mean.push_back(wide.mean);
    cov.push_back(wide.cov);
  }
  batch_.mean = std::move(mean);
  batch_.cov = std::move(cov);
}

void MessageTable::append_header(const MessageHeader& header, std::size_t line) {
  origins_.push_back({line, line, file_, header.order});
  batch_.counter.push_back(header.counter);
  batch_.epoch.push_back(header.epoch);
  batch_.rank.push_back(header.order == Order::time ? rank_of(header.time) : header.counter);
  batch_.time.push_back(header.time);
}

void MessageTable::append(const MessageHeader& header, std::size_t line, EstimateView estimate,
                          EstimateView pose) {
  Estimate in_degrees;
  if (!radian_axes_.empty()) {
    in_degrees = estimate.copy();
    scale_axes(in_degrees.mean, in_degrees.cov, in_degrees.mean.size(), radian_axes_, 1 / kDegree);
    estimate = view_of(in_degrees);
  }
  Estimate reformed;
  if (other_form_ && estimate.dim() > 0) {
    reformed = estimate.copy();
    if (!change_form(*other_form_, reformed, options_.reading->options().degrees))
      throw MalformedRow(
          "the orientation lacks an axis, so it cannot take the form that an earlier file has");
    estimate = view_of(reformed);
  }
  Estimate aligned;
  if (needs_aligning_ && estimate.dim() > 0)
    estimate = view_of(aligned = on_all_axes(estimate, files_.back().names, names_));
  if (first_dim_ == 0) first_dim_ = estimate.dim();
  append_header(header, line);
  batch_.sender.push_back(header.sender);
  batch_.object.push_back(header.object);
  if (!options_.scene.empty()) batch_.scene.push_back(header.scene);
  batch_.mean.push_back(estimate.mean);
  batch_.cov.push_back(estimate.cov);
  batch_.pose.push_back(pose.mean);
  batch_.pose_cov.push_back(pose.cov);
}

std::string_view MessageTable::object_of(const EstimateReader& reader) {
  if (!reader.text(Key::object)) {
    has_every_object_ = false;
    if (!options_.needs_ids) return own_object_ = std::to_string(rows_read);
    file_without_objects_ = file_;
    return kOnlyObject;
  }
  if (file_without_objects_ == file_) {  // The first lines of JSON only lacked the key.
    file_without_objects_.reset();
    std::vector<Index> others;
    for (Index row = 0; std::cmp_less(row, size()); ++row)
      origins_[row].file == file_ ? set_aside(row, Status::malformed, "object is missing")
                                  : others.push_back(row);
    keep(others);
  }
  return reader.id(Key::object);
}

/// Returns nothing for a row that is too late.
std::optional<MessageTable::MessageHeader> MessageTable::read_header(EstimateReader& reader) {
  MessageHeader header{.counter = rows_read};
  const bool has_sender = reader.text(Key::sender).has_value();
  lacked_a_sender_ = lacked_a_sender_ || !has_sender;
  const std::string_view sender = has_sender ? reader.id(Key::sender) : files_sender_;
  header.sender = batch_.senders.number(sender);
  header.object = batch_.objects.number(object_of(reader));
  if (!options_.scene.empty()) header.scene = batch_.scenes.number(reader.id(Key::scene));
  if (reader.text(Key::counter)) {
    header.order = Order::counter;
    header.counter = reader.count(Key::counter);
  }
  const bool has_time = reader.text(Key::time).has_value();
  if (has_time && (header.order != Order::counter || reader.orders_by_time())) header.order = Order::time;
  if (!options_.time_needed_by.empty() && !has_time) {
    static_cast<void>(reader.estimate());
    throw InputError(sources_[file_].name, reader.line(),
                     fmt::format("there is no time, which {} needs", options_.time_needed_by));
  }
  if (header.order == Order::time || !options_.time_needed_by.empty()) {
    header.time = reader.time();
  } else if (has_time) {
    header.time = reader.time_if_any();
  }
  if (options_.is_too_late && options_.is_too_late(batch_.senders[header.sender], header.time)) return {};
  if (reader.text(Key::epoch)) {
    header.epoch = reader.count(Key::epoch);
    has_epochs_ = true;
  }
  return header;
}

void MessageTable::read_row(EstimateReader& reader) {
  ++rows_read;
  std::optional<MessageHeader> header;
  try {
    header = read_header(reader);
    if (!header) return static_cast<void>(++too_late);
    const EstimateView estimate = view_of(reader.estimate());
    const EstimateView pose = view_of(reader.pose());
    if (const std::size_t names = files_.back().names.size(); names > 0 && names != estimate.mean.size())
      throw MalformedRow(fmt::format("mean has {} numbers, but there are {} names", estimate.dim(), names));
    check_units(reader.line(), header->time, estimate, pose);
    append(*header, reader.line(), estimate, pose);
    check_unread(reader);
  } catch (const MalformedRow& fault) {
    const Reject& reject =
        rejects_.emplace_back(Reject{.file = file_,
                                     .line = reader.line(),
                                     .sender = Id(reader.text(Key::sender).value_or(files_sender_)),
                                     .object = Id(reader.text(Key::object).value_or("")),
                                     .counter = std::string(reader.text(Key::counter).value_or("")),
                                     .reason = Status::malformed,
                                     .cause = fault.what()});
    if (!header && options_.keeps_malformed) {
      header = {.sender = batch_.senders.number(reject.sender),
                .object = batch_.objects.number(reader.text(Key::object) ? reject.object : object_of(reader)),
                .scene = batch_.scenes.number(reader.text(Key::scene).value_or("")),
                .order = Order::none};
    }
    if (header) append(*header, reader.line(), {}, {});
  }
}

/// Checks the reader's row, whose header has just been appended.
void MessageTable::check_unread(EstimateReader& reader) {
  const Index row = static_cast<Index>(size()) - 1;
  const Origin& origin = origins_[row];
  std::array<Key, 2> lacking{};
  std::size_t count = 0;
  if (!reader.text(Key::sender)) lacking[count++] = Key::sender;
  if (options_.needs_ids && !reader.text(Key::object)) lacking[count++] = Key::object;
  std::string& unread_time = files_.back().unread_time;
  const bool may_hide_time =
      origin.order == Order::position && unread_time.empty() && reader.table() == nullptr;
  if (count == 0 && !may_hide_time) return;

  const std::span<const UnreadCell> cells = reader.unread_cells();
  const auto time = std::ranges::find_if(cells, looks_like_a_time, &UnreadCell::heading);
  if (may_hide_time && time != cells.end()) unread_time = time->heading;
  if (count == 0 || std::ranges::all_of(cells, &std::string_view::empty, &UnreadCell::text)) return;
  hidden_ids_.check(
      {sources_[file_].name, origin.line},
      fmt::format("{}\n{}\n{}\n{} {} {}", batch_.senders[batch_.sender[row]],
                  batch_.objects[batch_.object[row]], scene_of(batch_, row), batch_.epoch[row],
                  origin.order == Order::position ? 0 : batch_.rank[row], rank_of(batch_.time[row])),
      cells, std::span(lacking).first(count));
}

void MessageTable::note_listed_senders() {
  const auto is_heard = [&](const Id& sender) { return batch_.senders.find(sender).has_value(); };
  has_listed_sender_ = has_listed_sender_ || std::ranges::any_of(options_.listed_senders, is_heard);
  if (unlisted_sender_.empty() && batch_.senders.size() > 0) unlisted_sender_ = batch_.senders[0];
}

void MessageTable::require_listed_sender() const {
  if (has_listed_sender_ || options_.listed_senders.empty() || unlisted_sender_.empty()) return;
  refuse_unheard_senders(options_.senders_file, options_.listed_senders.front(), unlisted_sender_);
}

int MessageTable::largest_dim() const {
  std::size_t dim = std::max<std::size_t>(first_dim_, size() > 0 ? batch_.mean.width() : 0);
  for (std::size_t row = 0; row < size() && !batch_.mean.is_uniform(); ++row)
    dim = std::max(dim, batch_.mean[row].size());
  return static_cast<int>(dim);
}

void MessageTable::set_aside(Index row, Status reason, std::string cause) {
  if (batch_.mean[row].empty()) return;
  const InfoView message = batch_[row];
  rejects_.push_back({.file = origins_[row].file,
                      .line = origins_[row].line,
                      .sender = Id(message.sender),
                      .object = Id(message.object),
                      .counter = std::to_string(message.counter),
                      .reason = reason,
                      .cause = std::move(cause)});
}

void MessageTable::refuse(Index row, std::string_view cause) const {
  throw InputError(sources_[origins_[row].file].name, origins_[row].line, cause);
}

std::vector<Reject> MessageTable::take_rejects() {
  std::ranges::sort(rejects_, {}, [](const Reject& reject) { return std::pair(reject.file, reject.line); });
  return std::exchange(rejects_, {});
}

void MessageTable::forget_rows() {
  note_listed_senders();
  batch_.truncate(0);
  origins_.clear();
}

int largest_stated_dim(std::span<const std::string> paths, Reading& reading) {
  int dim = 0;
  for (const std::string& path : paths) {
    if (path == "-" || !fs::is_regular_file(path)) continue;
    Input input(path);
    dim = std::max(dim, EstimateReader::open(input, {.reading = &reading})->dim());
  }
  return dim;
}

}  // namespace fusegrad::host
