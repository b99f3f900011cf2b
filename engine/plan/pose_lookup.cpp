#include "engine/plan/pose_lookup.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "engine/memory/variables.hpp"
#include "engine/plan/check.hpp"

namespace fusegrad::engine {
namespace {

/// Empty if the call has no such array. With a `size`, it must have so many numbers.
template <class T>
std::span<T> numbers_of(const ArrayViews& arrays, std::string_view name,
                        std::optional<std::size_t> size = {}) {
  const auto found = arrays.find(name);
  if (found == arrays.end()) return {};
  const ArrayView& view = found->second;
  if (view.type != kVarType<T> || view.size != size.value_or(view.size))
    refuse("beside `poses`, ", name, " must hold ", size.value_or(view.size), " numbers of type ",
           name_of(kVarType<T>));
  return {static_cast<T*>(const_cast<void*>(view.data)), view.size};
}

}  // namespace

PoseLookup::PoseLookup(const PoseTable& table, ArrayViews arrays, bool reads)
    : table_(table),
      arrays_(std::move(arrays)),
      count_(numbers_of<Index>(arrays_, "sender").size()),
      width_(table_.size() * (table_.has_cov() ? table_.size() + 1 : 1)) {
  ArrayViews& all = arrays_;
  if (!all.contains("sender") || !all.contains("time") || !all.contains("cov"))
    refuse("`poses` needs each message's sender and time");
  const std::size_t size = table_.size();
  const bool narrow = all.at("cov").type == VarType::f32;
  const bool has_cov = table_.has_cov() || all.contains("pose_cov");
  const auto time = numbers_of<double>(all, "time", count_);
  const auto own = numbers_of<double>(all, "pose", count_ * size);
  pose_.assign(count_ * size, std::numeric_limits<double>::quiet_NaN());
  cov_.resize(has_cov ? pose_.size() * size : 0);
  if (reads) fill_poses(time, own);

  narrow_cov_.assign(cov_.begin(), narrow ? cov_.end() : cov_.begin());
  all["pose"] = {pose_, {count_, size}};
  if (has_cov)
    all["pose_cov"] =
        narrow ? ArrayView(narrow_cov_, {count_, size, size}) : ArrayView(cov_, {count_, size, size});
  if (all.contains("grad_time") || all.contains("grad_delay")) want_pose_gradients();
}

void PoseLookup::fill_poses(std::span<const double> time, std::span<const double> own) {
  const ArrayViews& all = arrays_;
  const std::size_t size = table_.size();
  const bool narrow = all.at("cov").type == VarType::f32;
  std::ranges::copy(own, pose_.begin());
  if (narrow) std::ranges::copy(numbers_of<float>(all, "pose_cov", cov_.size()), cov_.begin());
  if (!narrow) std::ranges::copy(numbers_of<double>(all, "pose_cov", cov_.size()), cov_.begin());
  rates_.resize(count_ * width_);
  const auto sender = numbers_of<Index>(all, "sender");
  const auto delay = numbers_of<double>(all, "delay");
  if (delay.size() > 1 && std::cmp_less(delay.size(), count_numbered("sender", sender)))
    refuse("delay holds ", delay.size(), ", which is too few for the senders");
  for (std::size_t i = 0; i < count_; ++i) {
    if (std::isnan(pose_[i * size]))
      look_up(i, time[i] - (delay.empty() ? 0 : delay[delay.size() > 1 ? sender[i] : 0]));
  }
}

void PoseLookup::want_pose_gradients() {
  ArrayViews& all = arrays_;
  const VarType real = all.at("cov").type;
  gradients_.resize((pose_.size() + cov_.size()) * size_of(real));
  for (const std::string name : {"pose", "pose_cov"}) {
    if (all.contains("grad_" + name) || (name != "pose" && !table_.has_cov())) continue;
    ArrayView& gradient = all["grad_" + name] = all.at(name);
    gradient.type = real;
    gradient.data = gradients_.data() + (name == "pose" ? 0 : pose_.size() * size_of(real));
  }
}

void PoseLookup::look_up(std::size_t message, double time) {
  const auto sample = table_.at(numbers_of<Index>(arrays_, "sender")[message], time);
  if (!sample) {
    if (std::isfinite(time)) unposed_.push_back(message);
    return;
  }
  const std::size_t size = table_.size();
  std::copy_n(sample->values.begin(), size, &pose_[message * size]);
  if (table_.has_cov()) std::copy_n(&sample->values[size], size * size, &cov_[message * size * size]);
  std::ranges::copy(sample->rates, &rates_[message * width_]);
}

template <class Real>
void PoseLookup::add_time_gradients() const {
  const ArrayViews& all = arrays_;
  const auto grad_time = numbers_of<Real>(all, "grad_time");
  const auto grad_delay = numbers_of<Real>(all, "grad_delay");
  if (grad_time.empty() && grad_delay.empty()) return;
  const auto sender = numbers_of<Index>(all, "sender");
  const auto grad_pose = numbers_of<Real>(all, "grad_pose");
  const auto grad_cov = numbers_of<Real>(all, "grad_pose_cov");
  const std::size_t size = table_.size();
  std::vector<double> sums(grad_delay.begin(), grad_delay.end());
  for (std::size_t i = 0; i < count_; ++i) {
    double derivative = 0;
    for (std::size_t k = 0; k < width_; ++k)
      derivative += rates_[i * width_ + k] *
                    (k < size ? grad_pose[i * size + k] : grad_cov[i * size * size + k - size]);
    if (!grad_time.empty()) grad_time[i] = static_cast<Real>(grad_time[i] + derivative);
    if (!sums.empty() && !std::isnan(derivative)) sums[sums.size() > 1 ? sender[i] : 0] -= derivative;
  }
  std::ranges::transform(sums, grad_delay.begin(), [](double sum) { return static_cast<Real>(sum); });
}

void PoseLookup::finish() const {
  const ArrayViews& all = arrays_;
  all.at("cov").type == VarType::f32 ? add_time_gradients<float>() : add_time_gradients<double>();
  const auto status = numbers_of<Status>(all, all.contains("status") ? "status" : "member_status", count_);
  for (const std::size_t message : unposed_) {
    if (!status.empty() && status[message] == Status::not_finite) status[message] = Status::no_pose;
  }
}

}  // namespace fusegrad::engine
