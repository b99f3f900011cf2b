/// Estimates from the rows of a ROS export.
#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <set>
#include <utility>

#include "host/arrays/estimate_view.hpp"
#include "host/arrays/forms.hpp"
#include "host/io/cells.hpp"
#include "host/io/estimate_reader.hpp"
#include "host/io/input_error.hpp"
#include "host/io/refusals.hpp"
#include "host/io/ros_layout.hpp"
#include "host/wire/digits.hpp"

namespace fusegrad::host {
namespace {

constexpr std::size_t kPoseDim = 6;

/// What a row is about depends on whether the file has a second child frame, so this many rows wait for one.
constexpr std::size_t kMostRowsWaiting = 20'000;

class RosEstimates final : public EstimateReader {
 public:
  RosEstimates(std::unique_ptr<Table> file, Content content)
      : EstimateReader(file->name(), std::move(content)), file_(std::move(file)) {
    const Header header(file_->header(), file_->name(), file_->line());
    topics_ = find_ros_topics(header);
    for (const Key key : {Key::sender, Key::object, Key::counter, Key::epoch})
      labels_[static_cast<std::size_t>(key)] = header.find(name_of(key));
    const std::string scene = column_name(content_.scene);
    if (!scene.empty())
      labels_[static_cast<std::size_t>(Key::scene)] =
          content_.targets ? header.find(scene) : header.require(scene);
    const auto lacks_cov = [](const RosTopic::Part& part) { return part.cov.empty() && !part.packed_cov; };
    if (!content_.targets && !reading().options().has_spreads()) {
      std::erase_if(topics_, [&](const RosTopic& topic) { return lacks_cov(topic.pose); });
      if (topics_.empty()) {
        header.refuse(
            "this is a ROS pose with no covariance, which can only be a target, the truth or --poses; "
            "export an Odometry or a PoseWithCovarianceStamped topic, or give `std`");
      }
    }
    choose_axes(std::ranges::any_of(topics_, [&](const RosTopic& topic) {
      return !topic.twist.values.empty() && (content_.targets || !lacks_cov(topic.twist));
    }));
    row_.line = file_->line();
    const auto has_stamp = [](const RosTopic& topic) { return !topic.stamps.empty(); };
    if (std::ranges::all_of(topics_, has_stamp)) row_.label(Key::time) = "";
  }

  [[nodiscard]] FileAxes axes() const override { return {names_, FileAxes::Source::ros}; }
  [[nodiscard]] Table* table() override { return file_.get(); }
  [[nodiscard]] int dim() const override { return static_cast<int>(names_.size()); }
  [[nodiscard]] std::size_t line() const override { return row_.line; }
  [[nodiscard]] bool orders_by_time() const override {
    return !labels_[static_cast<std::size_t>(Key::counter)];
  }

  void for_each_row(const std::function<void()>& visit) override {
    std::deque<Row> waiting;
    const auto flush = [&] {
      for (; !waiting.empty(); waiting.pop_front()) {
        row_ = std::move(waiting.front());
        if (simulated_.contains(row_.unstamped)) row_.time = 0;
        if (auto& object = row_.label(Key::object); !object)
          object = has_many_children_ && !row_.child.empty() ? row_.child : std::string(kOnlyObject);
        check_frames();
        visit();
        has_visited_ = true;
      }
    };
    while (file_->next()) {
      for (const RosTopic& topic : topics_) {
        if (has_sample(topic)) note_child(topic, waiting.emplace_back(read_row(topic)));
      }
      if (has_visited_ || has_many_children_ || waiting.size() > kMostRowsWaiting) flush();
    }
    flush();
    numbers_.finish();
  }

  [[nodiscard]] std::optional<std::string_view> text(Key key) const override {
    return row_.labels[static_cast<std::size_t>(key)];
  }

  const Estimate& estimate() override {
    check_row();
    return row_.estimate;
  }

  const Estimate& pose() override { return no_pose_; }

 protected:
  std::optional<double> seconds() override { return row_.time; }
  [[nodiscard]] bool has_plain_times() const override { return false; }

  void check_row() const override {
    if (!row_.fault.empty()) throw MalformedRow(row_.fault);
  }

 private:
  using Column = Header::Column;

  struct Row {
    std::size_t line = 0;
    std::array<std::optional<std::string>, static_cast<std::size_t>(Key::scene) + 1> labels{};
    std::optional<double> time{};
    std::string_view topic{};
    std::string frame{};
    std::string child{};
    Estimate estimate{};
    std::string fault{};
    const RosTopic* unstamped = nullptr;  ///< The message's topic, if its stamp is 0

    std::optional<std::string>& label(Key key) { return labels[static_cast<std::size_t>(key)]; }
  };

  /// Messages have the twist only if it is asked for. Targets have the axes that their messages have.
  void choose_axes(bool has_twist) {
    const auto place_of = [](const std::string& name) -> std::size_t {
      return std::ranges::find(kRosAxes, name) - kRosAxes.begin();
    };
    const std::vector<std::string> wanted =
        content_.targets ? in_form_of({kRosAxes.begin(), kRosAxes.end()}, content_.names)
                         : reading().options().axes;
    keeps_orientation_ = orientation_among(wanted).has_value();
    const auto is_rate = [&](const std::string& name) {
      return place_of(name) >= kPoseDim && place_of(name) < kRosAxes.size();
    };
    state_dim_ = has_twist && std::ranges::any_of(wanted, is_rate) ? kRosAxes.size() : kPoseDim;
    const auto is_here = [&](const std::string& name) { return place_of(name) < state_dim_; };
    if (content_.targets && (content_.truth || std::ranges::all_of(wanted, is_here)))
      std::ranges::copy_if(wanted, std::back_inserter(names_), is_here);
    std::ranges::transform(names_, std::back_inserter(picked_),
                           [&](const std::string& name) { return static_cast<int>(place_of(name)); });
    if (names_.empty()) names_.assign(kRosAxes.begin(), kRosAxes.begin() + state_dim_);
    if (picked_.empty()) return;
    std::vector<bool> kept(state_dim_);
    for (const int axis : picked_) kept[axis] = true;
    gaps_.keep_only(kept);
  }

  [[nodiscard]] std::string_view cell(Column column) const { return file_->cell(column); }

  /// PlotJuggler leaves a topic's cells empty in the rows of other topics.
  [[nodiscard]] bool has_sample(const RosTopic& topic) const {
    return topic.name.empty() ||
           std::ranges::any_of(topic.pose.values, [&](Column column) { return !cell(column).empty(); });
  }

  void note_child(const RosTopic& topic, const Row& row) {
    if (row.child.empty() || has_many_children_ || labels_[static_cast<std::size_t>(Key::object)]) return;
    std::string& first = first_child_[&topic];
    if (first.empty()) first = row.child;
    has_many_children_ = first != row.child;
    if (!has_many_children_ || !has_visited_) return;
    throw InputError(
        file_->name(), row.line,
        fmt::format("the child frame changes from {} to {}, long after the rows were taken to be "
                    "about one object; add --rename {}=object",
                    excerpt(first), excerpt(row.child), file_->header()[topic.child_frame.value_or(0)]));
  }

  /// ROS 1 took "/map" for "map".
  [[nodiscard]] std::string_view frame_in(Column column) const {
    return cell(column).substr(cell(column).starts_with('/') ? 1 : 0);
  }

  void check_frames() {
    if (content_.poses) return;
    const Place place{file_->name(), row_.line};
    const std::string_view object = content_.needs_ids ? text(Key::object).value_or("") : "";
    reading().frames().check_frame(place, row_.topic, object, row_.frame);
    if (object == kOnlyObject && !content_.targets && !labels_[static_cast<std::size_t>(Key::object)])
      reading().frames().check_child(place, row_.child);
  }

  Row read_row(const RosTopic& topic) {
    Row row{.line = file_->line(), .fault = file_->row_fault()};
    for (std::size_t key = 0; key < labels_.size(); ++key) {
      if (const auto column = labels_[key]) row.labels[key] = read_id(cell(*column));
    }
    if (topics_.size() > 1 && !row.label(Key::sender)) row.label(Key::sender) = topic.name;
    if (topic.seq && !row.label(Key::counter)) row.label(Key::counter) = cell(*topic.seq);
    read_time(topic, row);
    if (!row.fault.empty()) return row;
    row.topic = topic.name;
    if (topic.child_frame) row.child = frame_in(*topic.child_frame);
    if (topic.frame) row.frame = frame_in(*topic.frame);
    read_estimate(topic, row);
    return row;
  }

  std::optional<double> time_in(const RosTopic::Stamp& stamp) {
    const auto whole = numbers_.read(cell(stamp.whole));
    const auto rest = stamp.nanoseconds ? numbers_.read(cell(*stamp.nanoseconds)) : 0.0;
    if (!whole) return read_iso_time(cell(stamp.whole));
    return rest ? *whole / stamp.per_second + *rest / 1e9 : std::optional<double>();
  }

  /// A driver that does not stamp its messages leaves 0, and the time of recording then stands in. But where
  /// the stamps are on another clock, as in a simulation, 0 is a time like any other.
  void read_time(const RosTopic& topic, Row& row) {
    constexpr double kDay = 86'400;
    for (const RosTopic::Stamp& stamp : topic.stamps) {
      row.time = time_in(stamp);
      row.label(Key::time) =
          row.time || !stamp.nanoseconds || !numbers_.read(cell(stamp.whole)) ? cell(stamp.whole) : "";
      if (row.time == 0.0) {
        row.unstamped = &topic;
        continue;
      }
      const RosTopic::Stamp& last = topic.stamps.back();
      if (row.time && last.is_of_recording && std::abs(time_in(last).value_or(*row.time) - *row.time) > kDay)
        simulated_.insert(&topic);
      return;
    }
  }

  double read(Column column, std::size_t i, std::size_t j) {
    if (const auto value = numbers_.read(*file_, column)) return *value;
    return gaps_.add(i, j, unreadable_number(file_->header()[column], cell(column)));
  }

  /// As Python prints a tuple, a list or an array.
  void read_packed(Column column, std::vector<double>& cov) {
    constexpr std::string_view kBetween = "()[], \t\r\n";
    const std::string_view text = cell(column);
    for (std::size_t at = text.find_first_not_of(kBetween); at != std::string_view::npos;) {
      const std::size_t end = text.find_first_of(kBetween, at);
      const auto value = wire::parse_number(text.substr(at, end - at));
      if (!value) break;
      cov.push_back(*value);
      at = text.find_first_not_of(kBetween, end);
    }
    if (cov.size() == kPoseDim * kPoseDim) return;
    throw MalformedRow(unreadable(file_->header()[column], text, "a list of 36 numbers"));
  }

  /// From `std`, whose angles are small rotations about the fixed axes. Any that it lacks is not measured.
  void stand_in_for_cov(std::span<const double> mean) {
    const Orientation vector{{3, 4, 5}, Rotation::Form::vector};
    block_.assign(kPoseDim * kPoseDim, 0);
    for (std::size_t axis = 0; axis < kPoseDim; ++axis) {
      const double unit = axis >= 3 && reading().options().degrees ? kDegree : 1;
      block_[axis * (kPoseDim + 1)] =
          std::pow(unit * reading().spread_of(std::string(kRosAxes[axis]), true).value_or(INFINITY), 2);
    }
    std::vector<double> pose(kPoseDim);
    vector.put(Orientation{vector.axes, Rotation::Form::angles}.in(mean).as(vector.form), pose);
    static_cast<void>(vector.change_form(pose, block_));
  }

  void read_cov(const RosTopic::Part& part, std::size_t first, Estimate& to) {
    block_.clear();
    if (part.packed_cov) {
      read_packed(*part.packed_cov, block_);
    } else if (part.cov.empty() && first == 0 && !content_.targets) {
      stand_in_for_cov(to.mean);
    } else if (!part.cov.empty()) {
      fill_covariance(part.cov, kPoseDim, block_, [&](const CovarianceEntry& entry) {
        return read(entry.column, first + entry.i, first + entry.j);
      });
    }
    for (std::size_t at = 0; at < block_.size(); ++at)
      to.cov[(first + at / kPoseDim) * state_dim_ + first + at % kPoseDim] = block_[at];
  }

  void read_state(const RosTopic& topic, Estimate& state) {
    state = {std::vector<double>(state_dim_), std::vector<double>(state_dim_ * state_dim_)};
    for (std::size_t axis = 0; axis < 3; ++axis) state.mean[axis] = read(topic.pose.values[axis], axis, axis);
    std::array<double, 4> quaternion{};
    std::string fault = "the orientation is all zeros, which is no rotation";
    bool is_readable = true;
    for (std::size_t part = 0; part < quaternion.size(); ++part) {
      const Column column = topic.pose.values[3 + part];
      const auto value = numbers_.read(*file_, column);
      if (!value && std::exchange(is_readable, false))
        fault = unreadable_number(file_->header()[column], cell(column));
      quaternion[part] = value.value_or(NAN);
    }
    std::ranges::copy(Rotation::of_quaternion(quaternion).as(Rotation::Form::angles), state.mean.begin() + 3);
    if (!is_readable || quaternion == std::array<double, 4>{}) {
      for (std::size_t axis = 3; axis < kPoseDim; ++axis) gaps_.add(axis, axis, fault);
    }
    read_cov(topic.pose, 0, state);
    for (std::size_t axis = kPoseDim; axis < state_dim_; ++axis) {
      if (topic.twist.values.empty()) state.cov[axis * (state_dim_ + 1)] = INFINITY;
      if (!topic.twist.values.empty())
        state.mean[axis] = read(topic.twist.values[axis - kPoseDim], axis, axis);
    }
    if (state_dim_ > kPoseDim) read_cov(topic.twist, kPoseDim, state);
  }

  void read_estimate(const RosTopic& topic, Row& row) {
    Estimate state;
    try {
      gaps_.clear();
      read_state(topic, state);
      close_gaps(state);
    } catch (const MalformedRow& fault) {
      row.fault = fault.what();
      return;
    }
    if (state_dim_ > kPoseDim) turn_twist_into_rates(state, keeps_orientation_);
    EstimateColumns picked;
    picked.append(view_of(state), picked_);
    if (content_.targets && topic.pose.cov.empty() && !topic.pose.packed_cov) picked.cov.clear();
    row.estimate = {std::move(picked.mean), std::move(picked.cov)};
  }

  std::unique_ptr<Table> file_;
  NumberReader numbers_{*file_};
  std::vector<RosTopic> topics_;
  std::array<std::optional<Column>, static_cast<std::size_t>(Key::scene) + 1> labels_{};
  std::size_t state_dim_ = kPoseDim;
  std::vector<std::string> names_;
  std::vector<int> picked_;  ///< The state's axes that are kept, or empty for all
  std::map<const RosTopic*, std::string> first_child_;
  std::set<const RosTopic*> simulated_;  ///< The topics whose stamps are far from their times of recording
  bool keeps_orientation_ = false;
  bool has_many_children_ = false;
  bool has_visited_ = false;
  Row row_;
  std::vector<double> block_;
  Estimate no_pose_;
};

}  // namespace

std::unique_ptr<EstimateReader> open_ros(std::unique_ptr<Table> file, const Content& content) {
  return std::make_unique<RosEstimates>(std::move(file), content);
}

}  // namespace fusegrad::host
