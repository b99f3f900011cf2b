#include <algorithm>
#include <cmath>

#include "host/arrays/array_rows.hpp"
#include "host/arrays/degrees.hpp"
#include "host/tracker/tracker_state.hpp"

namespace fusegrad {
namespace {

/// Moves each of the first rows to its position, which is never further up.
template <class T>
void spread(std::vector<T>& values, std::size_t count, std::span<const Index> positions) {
  const std::size_t width = values.size() / count;
  for (std::size_t row = positions.size(); row-- > 0;) {
    if (std::cmp_equal(row, positions[row])) break;
    std::copy_n(&values[row * width], width, &values[positions[row] * width]);
  }
}

void blank(std::vector<double>& values, std::size_t count, std::size_t row) {
  const std::size_t width = values.size() / count;
  std::fill_n(values.data() + row * width, width, NAN);
}

}  // namespace

Tracker::State::State(TrackerOptions given, Runtime its_runtime)
    : options(std::move(given)), runtime(std::move(its_runtime)) {
  job.task = host::Task::track;
  job.is_live = true;
  job.sensors = options.sensors;
  job.steps = std::shared_ptr<const ChannelSteps>(std::shared_ptr<void>(), &options.steps);
  preprocessor = std::make_unique<host::Preprocessor>(job);
  make_plan();
  if (options.steps.process_noise.empty())
    throw std::invalid_argument("a tracker needs `process_noise`; `track` learns one from a log");
  if (preprocessor->dim() > 0) begin(preprocessor->dim());
}

void Tracker::State::make_plan() {
  planned_models_ = preprocessor->model_count();
  plan = std::make_unique<Plan>(
      host::live_operation(preprocessor->operation("track"), options.associate, options.tracking));
}

void Tracker::State::begin(int dim) {
  job.dim = dim;
  try {
    preprocessor = std::make_unique<host::Preprocessor>(job);
    tracks = std::make_unique<host::LiveTracks>([this](int senders) { return filter_for(senders); },
                                                preprocessor->drifts(), options.steps.motion,
                                                options.associate, options.tracking);
  } catch (const std::invalid_argument&) {
    job.dim = 0;
    preprocessor = std::make_unique<host::Preprocessor>(job);
    throw;
  }
  const ChannelSteps& steps = options.steps;
  has_plain_settings_ = tracks->filter().is_plain() && !preprocessor->tells_senders() &&
                        steps.correct.empty() && !steps.degrees && !preprocessor->space().has_sighting() &&
                        job.sensors.axes.empty() && job.sensors.min_variance == 0;
  updates.dim = tracks->filter().sizes().k;
  updates.message_dim = dim;
}

void Tracker::State::add_constants(ArrayViews& arrays) const {
  const std::size_t d = preprocessor->space().common_dim(job.dim);
  if (!options.prior.mean.empty()) {
    arrays["prior_mean"] = {options.prior.mean, {options.prior.mean.size()}};
    if (!options.prior.cov.empty()) arrays["prior_cov"] = options.prior.cov;
  }
  if (options.prior_time) arrays["prior_time"] = std::span(&*options.prior_time, 1);
  if (!options.matrix.empty()) arrays["matrix"] = {options.matrix, {d, options.matrix.size() / d}};
}

ResumableFilter Tracker::State::filter_for(int drifting_senders) {
  const std::size_t dim = job.dim;
  const std::vector<double> zeros(dim * dim);
  const std::vector<Index> first{0};
  ArrayViews example{{"mean", {std::span(zeros).first(dim), {1, dim}}},
                     {"cov", zeros},
                     {"time", {std::span(zeros).first(1), {1}}},
                     {"group", first},
                     {"sender", first}};
  preprocessor->add_tables(example);
  add_constants(example);
  return {runtime, *plan, example, drifting_senders};
}

bool Tracker::State::is_plain(const InfoView& message) const {
  const std::size_t dim = job.dim;
  return has_plain_settings_ && message.time && message.mean.size() == dim &&
         message.cov.size() == dim * dim && message.pose.empty();
}

void Tracker::State::add_plain(const InfoView& message) {
  rows_.insert(rows_.end(), {message.time.value_or(0) / options.steps.ticks_in_a_second, 0, 0, 0});
  rows_.insert(rows_.end(), message.mean.begin(), message.mean.end());
  rows_.insert(rows_.end(), message.cov.begin(), message.cov.end());
}

Filtered Tracker::State::room_for(std::size_t count) {
  const std::size_t k = updates.dim;
  const std::size_t d = updates.message_dim;
  updates.object.resize(count);
  updates.status.resize(count);
  updates.mean.resize(count * k);
  updates.cov.resize(count * k * k);
  updates.grad_mean.resize(count * d);
  updates.grad_cov.resize(count * d * d);
  for (std::vector<double>* one_each : {&updates.time, &updates.cost, &updates.grad_time})
    one_each->resize(count);
  return {updates.status.data(),    updates.cost.data(),     updates.mean.data(),     updates.cov.data(),
          updates.grad_mean.data(), updates.grad_cov.data(), updates.grad_time.data()};
}

void Tracker::State::run(std::span<const double> rows, const Filtered& out, Repeats repeats) {
  if (!tracks) return;
  tracks->add({.rows = rows,
               .sender = senders_,
               .first_serial = next_serial,
               .drops_repeats = repeats == Repeats::superseded,
               .out = out,
               .time = updates.time.data()},
              objects_);
}

void Tracker::State::add_one(const InfoView& message) {
  if (!is_plain(message)) {
    MessageBatch one;
    one.add(message);
    return add_rows(one, std::array{0}, Repeats::superseded);
  }
  rows_.clear();
  add_plain(message);
  positions_.assign(1, 0);
  senders_.assign(1, preprocessor->number(message.sender));
  objects_.assign(1, message.object);
  run(rows_, room_for(1), Repeats::superseded);
  finish(1);
  if (options.associate == 0) updates.object[0] = message.object;
}

void Tracker::State::admit(const MessageBatch& messages, std::span<const Index> rows) {
  for (std::vector<Index>* list : {&admitted_, &positions_, &senders_}) list->clear();
  objects_.clear();
  refusals_.clear();
  for (const Index row : rows) {
    Status status = preprocessor->admit(messages, row);
    if (status == Status::ok && !tracks) begin(job.sensors.kept_dim(host::view_of(messages, row).dim()));
    refusals_.push_back(status);
    if (status != Status::ok) continue;
    positions_.push_back(static_cast<Index>(refusals_.size() - 1));
    admitted_.push_back(row);
    senders_.push_back(preprocessor->number(messages.senders[messages.sender[row]]));
    objects_.push_back(messages.objects[messages.object[row]]);
  }
}

void Tracker::State::add_rows(const MessageBatch& messages, std::span<const Index> rows, Repeats repeats) {
  admit(messages, rows);
  const Filtered out = room_for(rows.size());
  if (has_plain_settings_ && messages.pose.values().empty()) {
    rows_.clear();
    for (const Index row : admitted_)
      add_plain({.mean = messages.mean[row], .cov = messages.cov[row], .time = messages.time[row]});
    run(rows_, out, repeats);
  } else if (!admitted_.empty()) {
    run_converted(messages, repeats);
  }
  finish(rows.size());
  for (std::size_t at = 0; options.associate == 0 && at < rows.size(); ++at)
    updates.object[at] = messages.objects[messages.object[rows[at]]];
}

void Tracker::State::run_converted(const MessageBatch& messages, Repeats repeats) {
  if (!plan || !tracks) return;
  const std::size_t count = admitted_.size();
  inputs_.gather(*preprocessor, messages, admitted_, job.dim, Precision::f64);
  if (planned_models_ != preprocessor->model_count()) make_plan();
  ArrayViews& arrays = inputs_.arrays;
  add_constants(arrays);
  const std::vector<Index> group(count);
  arrays["group"] = group;
  arrays["status"] = std::span(updates.status).first(count);
  for (const auto& [name, values] : {std::pair{"new_mean", &updates.mean},
                                     {"new_cov", &updates.cov},
                                     {"cost", &updates.cost},
                                     {"grad_mean", &updates.grad_mean},
                                     {"grad_cov", &updates.grad_cov},
                                     {"grad_time", &updates.grad_time}})
    arrays[name] = std::span(*values).first(values->size() / updates.status.size() * count);
  tracks->filter().around(
      *plan, arrays, [&](std::span<const double> rows, const Filtered& out) { run(rows, out, repeats); });
  if (!options.steps.degrees) return;
  give_degrees(updates);
  host::scale_axes(updates.grad_mean, updates.grad_cov, job.dim, preprocessor->axes_in_degrees(),
                   host::kDegree);
}

void Tracker::State::give_degrees(TrackStates& states) const {
  if (!options.steps.degrees || !plan) return;
  host::scale_axes(states.mean, states.cov, states.dim,
                   host::angular_results(plan->space(), plan->result_names()), 1 / host::kDegree);
}

/// Puts the results of the admitted messages among the others, and blanks those that were set aside.
void Tracker::State::finish(std::size_t count) {
  const auto numbers = {&updates.mean,      &updates.cov,      &updates.time,     &updates.cost,
                        &updates.grad_mean, &updates.grad_cov, &updates.grad_time};
  if (positions_.size() < count) {
    for (std::size_t at = 0; at < positions_.size(); ++at) refusals_[positions_[at]] = updates.status[at];
    updates.status = refusals_;
    for (std::vector<double>* values : numbers) spread(*values, count, positions_);
  }
  for (std::size_t row = 0; row < count; ++row) {
    const Status status = updates.status[row];
    if (options.associate > 0) updates.object[row].clear();
    if (status == Status::ok) continue;
    for (std::vector<double>* values : numbers) blank(*values, count, row);
    stats.expired += status == Status::expired ? 1 : 0;
    stats.over_limit += status == Status::over_limit ? 1 : 0;
  }
  for (std::size_t at = 0; tracks && options.associate > 0 && at < positions_.size(); ++at) {
    Status& status = updates.status[positions_[at]];
    if (status != Status::ok) continue;
    updates.object[positions_[at]] = std::to_string(tracks->track_of(at).id);
    if (!tracks->track_of(at).is_confirmed) status = Status::unconfirmed;
  }
  stats.messages += count;
  next_serial += positions_.size();
}

Tracker::Tracker(TrackerOptions options, Runtime runtime)
    : state_(std::make_unique<State>(std::move(options), std::move(runtime))) {}
Tracker::Tracker(Tracker&&) noexcept = default;
Tracker& Tracker::operator=(Tracker&&) noexcept = default;
Tracker::~Tracker() = default;

const TrackUpdates& Tracker::add(const InfoView& message) {
  state_->add_one(message);
  return state_->updates;
}

const TrackUpdates& Tracker::add(const MessageBatch& messages, std::optional<std::span<const Index>> rows,
                                 Repeats repeats) {
  rows ? state_->add_rows(messages, *rows, repeats)
       : state_->add_rows(messages, host::counting(messages.size()), repeats);
  return state_->updates;
}

TrackStates Tracker::at(double time) {
  if (!std::isfinite(time)) throw std::invalid_argument("the time to predict to must be finite");
  if (!state_->tracks) return {};
  TrackStates states = state_->tracks->at(time);
  for (std::size_t row = 0; row < states.status.size(); ++row) {
    if (states.status[row] == Status::ok) continue;
    blank(states.mean, states.status.size(), row);
    blank(states.cov, states.status.size(), row);
  }
  state_->give_degrees(states);
  return states;
}

const TrackerOptions& Tracker::options() const { return state_->options; }

void Tracker::set_notes(std::string notes) {
  if (notes != state_->options.notes) state_->saved_settings.clear();
  state_->options.notes = std::move(notes);
}

int Tracker::message_dim() const { return state_->job.dim; }

const std::vector<std::string>& Tracker::names() const { return state_->plan->result_names(); }

Tracker::Stats Tracker::stats() const {
  Stats stats = state_->stats;
  stats.tracks = state_->tracks ? state_->tracks->size() : 0;
  return stats;
}

void Tracker::clear() {
  if (state_->tracks) state_->begin(state_->job.dim);
}

}  // namespace fusegrad
