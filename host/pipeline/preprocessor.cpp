#include "host/pipeline/preprocessor.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include <boost/algorithm/string/predicate.hpp>

#include "host/arrays/degrees.hpp"
#include "host/pipeline/job.hpp"

namespace fusegrad::host {
namespace {

const ChannelSteps& steps_of(const Job& job) {
  static const ChannelSteps kNone;
  return job.steps ? *job.steps : kNone;
}

}  // namespace

Preprocessor::Preprocessor(const Job& job, bool has_table)
    : job_(job),
      steps_(steps_of(job)),
      space_(steps_.names, job.sensors, steps_.motion.measure),
      has_table_(has_table || !steps_.senders.empty()),
      is_plain_(steps_.names.empty() && !has_table_ && !job.uses_time() && !job.tracks() &&
                steps_.correct.empty()),
      takes_planar_(space_.takes_pose(3)),
      takes_spatial_(space_.takes_pose(6) && (!steps_.poses || steps_.poses->size() == 6)),
      drifts_(
          (has_table || job.tracks() || (fusion_of(job) && job.by == GroupBy::object)) &&
          std::ranges::any_of(steps_.senders, [](const auto& sender) { return sender.second.drift != 0; })),
      motion_(steps_.motion) {
  if (steps_.degrees) axes_in_degrees_ = angular_axes(space_.kept(), job.sensors.angles);
  for (int axis = 0; const std::string& name : space_.kept()) {
    if (boost::iequals(name, "range")) range_axis_ = job.sensors.axes.empty() ? axis : job.sensors.axes[axis];
    ++axis;
  }
  find_dim();
  share_out_parameters();
  for (const Id& sender : steps_.pose_senders) senders_.number(sender);
  if (has_table_) add_senders();
}

void Preprocessor::find_dim() {
  if (is_plain_ && (job_.task == Task::gradients || job_.task == Task::fuse)) return;
  dim_ = job_.sensors.kept_dim(static_cast<int>(steps_.names.size()));
  if (dim_ == 0) dim_ = job_.dim;
  for (const auto& [sender, own] : steps_.senders) {
    if (dim_ == 0) dim_ = static_cast<int>(std::max(own.bias.size(), own.scale.size()));
  }
  if (dim_ == 0 && job_.is_live && steps_.process_noise.size() > 1)
    dim_ = static_cast<int>(steps_.process_noise.size());
  if (dim_ == 0 && !steps_.senders.empty() && !(job_.is_live && job_.tracks()))
    throw std::invalid_argument("these senders need names, which show how many axes there are");
}

void Preprocessor::share_out_parameters() {
  const std::set<std::string> of_motion = names_in(motion_);
  const std::set<std::string> of_common_model = names_in(steps_.correct);
  std::set<std::string> of_corrections = of_common_model;
  Parameters defaults;
  for (const auto& [sender, own] : steps_.senders) {
    of_corrections.merge(names_in(own.correct));
    for (const auto& [name, value] : own.parameters) defaults.try_emplace(name, NAN);
  }
  for (const auto& [name, value] : steps_.parameters) {
    if (!of_motion.contains(name) && !of_corrections.contains(name))
      throw std::invalid_argument("no model has the parameter " + name);
    if (of_corrections.contains(name)) defaults[name] = value;
    if (of_motion.contains(name) && !std::isnan(value) && std::ranges::count(motion_.parameters, name) == 0)
      motion_.parameters.push_back(name);
  }
  for (const std::string& name : motion_.parameters) {
    const auto value = steps_.parameters.find(name);
    if (value == steps_.parameters.end())
      throw std::invalid_argument("the parameter " + name + " has no value");
    motion_values_.push_back(value->second);
  }
  for (const auto& [name, value] : defaults) {
    parameters_.push_back(name);
    defaults_.push_back(value);
    needs_own_row_ = needs_own_row_ || (std::isnan(value) && of_common_model.contains(name));
  }
}

void Preprocessor::add_senders() {
  for (const auto& [sender, own] : steps_.senders) {
    senders_.number(sender);
    mount_size_ = std::max(mount_size_, own.mount.size());
    lever_size_ = std::max(lever_size_, own.lever.size());
    if (!own.correct.empty()) models_ = {steps_.correct};
  }
  add_rows();
  for (Index row = 0; row < senders_.size(); ++row) describe(row);
}

/// A sender that is not listed is like `*`, if that is.
void Preprocessor::describe(Index sender) {
  auto listed = steps_.senders.find(Id(senders_[sender]));
  if (listed == steps_.senders.end()) listed = steps_.senders.find(Id(kAnyNeighbor));
  if (listed == steps_.senders.end()) return;
  const Id& id = listed->first;
  const SenderCalibration& own = listed->second;
  const std::size_t row = sender;
  const auto fill = [&](const char* name, const std::vector<double>& from, std::vector<double>& to,
                        std::size_t width) {
    if (!from.empty() && from.size() != width)
      throw std::invalid_argument("the " + (name + (" of '" + id)) + "' must have " + std::to_string(width) +
                                  " numbers");
    std::ranges::copy(from, to.data() + row * width);
  };
  fill("bias", own.bias, bias_, dim_);
  fill("scale", own.scale, scale_, dim_);
  fill("mount", own.mount, mount_, mount_size_);
  fill("lever", own.lever, lever_, lever_size_);
  const bool has_valid_drift = own.drift >= 0 && own.drift <= 1 && own.drift_time >= 0;
  if (!has_valid_drift)
    throw std::invalid_argument("the drift of '" + id +
                                "' must be from 0 to 1, and its drift_time 0 or more");
  delay_[row] = own.delay;
  drift_[row] = own.drift;
  drift_time_[row] = own.drift_time;
  if (!own.correct.empty()) models_[row] = own.correct;
  for (const auto& [name, value] : own.parameters)
    values_[row * parameters_.size() + (std::ranges::find(parameters_, name) - parameters_.begin())] = value;
  if (job_.is_live) require_parameters(sender);
}

void Preprocessor::add_rows() {
  const std::size_t count = senders_.size();
  bias_.resize(count * dim_);
  scale_.resize(count * dim_, 1);
  for (std::vector<double>* one_each : {&delay_, &drift_, &drift_time_}) one_each->resize(count);
  mount_.resize(count * mount_size_);
  lever_.resize(count * lever_size_);
  if (!models_.empty()) models_.resize(count, steps_.correct);
  while (values_.size() < count * defaults_.size())
    values_.insert(values_.end(), defaults_.begin(), defaults_.end());
}

/// Throws if the sender's model has a parameter with no value. Its other unset parameters become 0.
void Preprocessor::require_parameters(Index sender) {
  for (std::size_t at = sender * parameters_.size(); const std::string& name : parameters_) {
    double& value = values_[at++];
    if (!std::isnan(value)) continue;
    if (names_in(models_.empty() ? steps_.correct : models_[sender]).contains(name))
      throw std::invalid_argument("sender '" + Id(senders_[sender]) + "' has no value for the parameter " +
                                  name + " of its model; give it one in `senders`, or a default with `set`");
    value = 0;
  }
}

Index Preprocessor::number(std::string_view sender) {
  const Index found = senders_.number(sender);
  if (!has_table_) return found;
  if (std::cmp_greater_equal(found, delay_.size())) {
    add_rows();
    describe(found);
  }
  require_parameters(found);
  return found;
}

double Preprocessor::time_of(const MessageBatch& messages, Index row) {
  const double time = messages.time[row] / steps_.ticks_in_a_second;
  if (!has_table_) return time;
  const Index sender = sender_of(messages, row);
  return time - delay_[sender];
}

Status Preprocessor::admit_to_preprocessing(const MessageBatch& messages, Index row, Status fit) const {
  if (const Status fault = job_.is_live ? admit_live(messages[row]) : Status::ok; fault != Status::ok)
    return fault;
  if (fit != Status::ok) return fit;
  if (dim_ > 0 && job_.sensors.kept_dim(static_cast<int>(messages.mean[row].size())) != dim_)
    return Status::dimension_mismatch;
  // Drivers send a negative range for no reading, which would put the object behind the sensor.
  const auto [mean, cov] = view_of(messages, row);
  if (range_axis_ >= 0 && range_axis_ < std::ssize(mean) && mean[range_axis_] < 0 &&
      cov[range_axis_ * (mean.size() + 1)] < 1e300)
    return Status::malformed;
  const std::span<const double> pose = messages.pose[row];
  const bool lost_its_pose = !pose.empty() && std::isnan(pose[0]);
  return lost_its_pose && !steps_.poses ? Status::no_pose : Status::ok;
}

/// Finds the faults that would make the engine refuse a whole batch.
Status Preprocessor::admit_live(const InfoView& message) const {
  if (!view_of(message).well_formed() || (job_.has_motion() && !message.time)) return Status::malformed;
  if (!steps_.names.empty() && message.mean.size() != steps_.names.size()) return Status::dimension_mismatch;
  if (needs_own_row_ && !steps_.senders.contains(Id(message.sender))) return Status::unknown_sender;
  const std::size_t size = message.pose.size();
  if (size == 0) return steps_.poses && !message.time ? Status::no_pose : Status::ok;
  if ((size != 3 && size != 6) || (!message.pose_cov.empty() && message.pose_cov.size() != size * size))
    return Status::no_pose;
  return takes_pose(static_cast<int>(size)) ? Status::ok : Status::dimension_mismatch;
}

Operation Preprocessor::operation(std::string name) const {
  Operation operation{.name = std::move(name),
                      .sensors = job_.sensors,
                      .names = space_.kept(),
                      .motion = motion_,
                      .poses = steps_.poses};
  operation.sensors.axes.clear();
  if (!steps_.correct.empty() || !models_.empty())
    operation.correct = {models_.empty() ? std::vector{steps_.correct} : models_, parameters_};
  return operation;
}

void Preprocessor::add_tables(ArrayViews& arrays) const {
  if (job_.has_motion() && !process_noise_.empty()) arrays["process_noise"] = process_noise_;
  if (!motion_values_.empty()) arrays["motion_params"] = motion_values_;
  const std::size_t count = delay_.size();
  if (!parameters_.empty() && (!steps_.correct.empty() || !models_.empty())) {
    arrays["correct_params"] =
        has_table_ ? ArrayView(values_, {count, defaults_.size()}) : ArrayView(defaults_, {defaults_.size()});
  }
  if (!has_table_) return;
  const std::size_t dim = dim_;
  arrays["bias"] = {bias_, {count, dim}};
  arrays["scale"] = {scale_, {count, dim}};
  arrays["delay"] = {delay_, {count}};
  if (drifts_) arrays.insert({{"drift", {drift_, {count}}}, {"drift_time", {drift_time_, {count}}}});
  if (mount_size_ > 0) arrays["mount"] = {mount_, {count, mount_size_}};
  if (lever_size_ > 0) arrays["lever"] = {lever_, {count, lever_size_}};
}

}  // namespace fusegrad::host
