/// The textbook's prediction, filter and smoother. Each step is recorded afresh for its pull-back.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <optional>
#include <vector>

#include "engine/backends/reference/item.hpp"
#include "engine/backends/reference/model.hpp"
#include "engine/backends/reference/space.hpp"
#include "engine/memory/process.hpp"
#include "kernels/ops/motion/turning.hpp"

namespace fusegrad::engine::reference {
namespace {

using kernels::Operand;
using kernels::ScanJob;

constexpr Limits kDouble = kLimits<double>;

struct TracedGaussian {
  Traced mean;
  Traced cov;

  TracedGaussian(Traced its_mean, Traced its_cov) : mean(its_mean), cov(its_cov) {}
  TracedGaussian(Recording& recording, const Gaussian& value)
      : mean(recording.add(value.mean)), cov(recording.add(value.cov)) {}

  [[nodiscard]] Gaussian value() const { return {mean.value(), cov.value()}; }
  [[nodiscard]] Gaussian gradient() const { return {mean.gradient(), symmetric_part(cov.gradient())}; }

  void add_gradient(const Gaussian& more) const {
    mean.gradient() += more.mean;
    cov.gradient() += more.cov;
  }
};

/// F and Q, and what they are made from under a motion.
struct Dynamics {
  Traced f;
  Traced q;
  Traced gap{};
  Traced drive{};                             ///< W, with the densities on the highest derivatives
  const kernels::ModelTape* model = nullptr;  ///< It replaces F once the state is known.
  Traced parameters{};
  const kernels::FrameAxes* turns = nullptr;  ///< A rotation changes F too.

  [[nodiscard]] TracedGaussian turned(const TracedGaussian& state) {
    const std::array at{turns->angles, turns->vectors[kernels::FrameAxes::kSpin],
                        turns->vectors[kernels::FrameAxes::kSpin + 1]};
    const Traced first = gap.recording->add(Matrix::Identity(3, 1));
    const auto results = traced<4>(kernels::TurnOn{}, {part_of(state.mean, at[0]), part_of(state.mean, at[1]),
                                                       part_of(state.mean, at[2]), first * gap});
    const Traced mean = with_part(f * state.mean, at[0], results[0]);
    const Eigen::Index k = mean.value().rows();
    f = with_part(
        f, at[0],
        rows_of(&results[1], at[0], k) + rows_of(&results[4], at[1], k) + rows_of(&results[7], at[2], k));
    return {mean, sandwich(f, state.cov) + q};
  }

  [[nodiscard]] TracedGaussian operator()(const TracedGaussian& state) {
    if (turns != nullptr) return turned(state);
    if (model == nullptr) return {f * state.mean, sandwich(f, state.cov) + q};
    Axes all(model->outputs);
    std::iota(all.begin(), all.end(), 0);
    const TracedModel moved = run_model(*model, state.mean, gap, parameters, all);
    f = moved.jacobian;
    return {moved.value, sandwich(f, state.cov) + q};
  }
};

int density_of(const kernels::Motion& motion, int axis, Eigen::Index densities) {
  return densities > 1 ? motion.axes[axis].base : 0;
}

/// For dx/dt = A x + w: F is exp(A dt), and Q the integral of F W Fᵀ, both as series that end.
Dynamics kinematics(Recording& recording, const kernels::Motion& motion, int dim, Number gap,
                    const Matrix& densities) {
  Matrix a = Matrix::Zero(dim, dim);
  Matrix w = a;
  for (int i = 0; i < dim; ++i) {
    if (motion.axes[i].level == motion.order) w(i, i) = densities(density_of(motion, i, densities.rows()), 0);
    for (int j = 0; j < dim; ++j)
      a(i, j) = motion.axes[j].base == motion.axes[i].base && motion.axes[j].level == motion.axes[i].level + 1
                    ? 1
                    : 0;
  }
  Dynamics result{recording.add(Matrix::Zero(dim, dim)), recording.add(Matrix::Zero(dim, dim)),
                  recording.add(number(gap)), recording.add(w)};
  std::vector terms{recording.add(Matrix::Identity(dim, dim))};
  for (int n = 1; n <= motion.order; ++n)
    terms.push_back(scaled(result.gap, terms.back() * recording.add(a / n)));
  for (int m = 0; m <= motion.order; ++m) {
    result.f = result.f + terms[m];
    for (int n = 0; n <= motion.order; ++n)
      result.q =
          result.q + 1.0L / (m + n + 1) * scaled(result.gap, terms[m] * result.drive * transpose(terms[n]));
  }
  return result;
}

void add_density_gradients(const kernels::Motion& motion, const Dynamics& dynamics, Matrix& sums) {
  for (int i = 0; i < dynamics.drive.value().rows(); ++i) {
    if (motion.axes[i].level == motion.order)
      sums(density_of(motion, i, sums.rows()), 0) += dynamics.drive.gradient()(i, i);
  }
}

/// One group's messages.
class TrackRun {
 public:
  TrackRun(const ScanJob& job, Index group) : job_(job), group_(group), d_(job.sizes.d()), k_(job.sizes.k()) {
    for (Index at = job.groups.offsets[group]; at < job.groups.offsets[group + 1]; ++at) {
      const Index row = job.groups.member_at(at);
      messages_.push_back({.row = row, .time = read<double>(job.values.time, row, 1, 1)(0, 0)});
    }
    std::ranges::stable_sort(messages_, {},
                             [](const Message& one) { return std::isnan(one.time) ? INFINITY : one.time; });
    if (job.values.process_noise.data != nullptr)
      densities_ = read<double>(job.values.process_noise, group, job.sizes[kernels::Extent::densities], 1);
    grad_densities_ = Matrix::Zero(densities_.rows(), 1);
    parameters_ = read<double>(job.values.motion_params, group, job.sizes[kernels::Extent::model], 1);
    grad_parameters_ = Matrix::Zero(parameters_.rows(), 1);
  }

  void run() {
    for (Message& message : messages_) job_.status[message.row] = admit(message);
    std::erase_if(messages_, [&](const Message& message) {
      for (const Operand* idle : {&job_.gradients.transition, &job_.gradients.noise})
        write(*idle, message.row, Matrix::Zero(k_, k_));
      return !message.starts && !message.gap;
    });
    for (std::size_t at = messages_.size(); at-- > 0;) {
      Message& message = messages_[at];
      Recording recording;
      message.result = is_smoothed(at) ? smoothing(recording, at).result.value() : message.filtered;
      if (job_.status[message.row] != Status::ok) continue;
      write(job_.values.state_mean, message.row, message.result.mean);
      write(job_.values.state_cov, message.row, message.result.cov);
    }
    if (job_.pulls_back) pull_back();
  }

 private:
  struct Message {
    Index row;
    Number time;
    bool starts = false;
    std::optional<Number> gap{};  ///< If it moves the state on
    bool updates = false;
    Gaussian filtered{};
    Gaussian result{};
    Gaussian grad_filtered{};
    Number grad_gap = 0;
    Matrix grad_f{};
    Matrix grad_q{};
  };

  [[nodiscard]] Gaussian zeros() const { return {Vector::Zero(k_), Matrix::Zero(k_, k_)}; }

  static void write(const Operand& to, Index row, const Matrix& value) {
    if (to.data != nullptr) std::copy_n(value.data(), value.size(), to.as<double>() + row * to.stride);
  }

  static Gaussian gaussian(const Operand& mean, const Operand& cov, Index row, int dim) {
    return {read<double>(mean, row, dim, 1), read<double>(cov, row, dim, dim)};
  }

  [[nodiscard]] Gaussian prior() const {
    return screen(gaussian(job_.values.prior_mean, job_.values.prior_cov, group_, k_), false);
  }

  [[nodiscard]] Gaussian message_at(Index row) const {
    Gaussian seen = screen(gaussian(job_.values.mean, job_.values.cov, row, d_), true);
    invert_block(seen.cov, measured_axes(seen.cov), kDouble);
    return seen;
  }

  Dynamics dynamics(Recording& recording, const Message& message) const {
    if (job_.values.transition.data == nullptr) {
      Dynamics moves = kinematics(recording, job_.motion, k_, message.gap.value_or(0), densities_);
      moves.model = job_.models.motion;
      if (job_.turns) moves.turns = job_.state_axes;
      moves.parameters = recording.add(parameters_);
      return moves;
    }
    const Matrix f = read<double>(job_.values.transition, message.row, k_, k_);
    if (!f.allFinite()) throw Fault{Status::not_finite};
    return {recording.add(f),
            recording.add(
                screen({Vector::Zero(k_), read<double>(job_.values.noise, message.row, k_, k_)}, false).cov)};
  }

  /// One message's work on the state before it.
  struct FilterStep {
    TracedGaussian before;
    TracedGaussian after = before;
    std::optional<Dynamics> dynamics{};
    std::optional<TracedGaussian> seen{};
    Traced h{};
    Traced frame{};
    Traced arm{};
    Traced parameters{};
    std::optional<Traced> cost{};
    Number distance = 0;
  };

  /// A mean after a step, which turns its orientation.
  [[nodiscard]] Traced stepped(Traced mean, Traced step) const {
    if (!job_.turns) return mean + step;
    const kernels::Triple& at = job_.state_axes->angles;
    return with_part(mean + step, at,
                     traced<2>(kernels::Settle{}, {part_of(mean + step, at), part_of(mean, at)})[0]);
  }

  /// What a state with an orientation should look like, on all of a message's axes.
  [[nodiscard]] TracedModel sight(const FilterStep& step, Traced seen, const Axes& measured) const {
    Recording& recording = *seen.recording;
    const kernels::FrameAxes& own = *job_.message_axes;
    const kernels::Triple& at = job_.state_axes->angles;
    const Traced orientation = part_of(step.after.mean, at);
    TracedModel expected{step.h * step.after.mean, step.h};
    if (job_.turns) {
      Matrix lacking = Matrix::Zero(3, 1);
      for (const int axis : own.angles.axis) lacking(0) += std::ranges::count(measured, axis) == 0 ? 1 : 0;
      const Traced given = part_of(seen, own.angles);
      const auto results = traced<3>(kernels::Difference{}, {given, orientation, recording.add(lacking)});
      expected = {with_part(expected.value, own.angles, given - results[0]),
                  with_part(expected.jacobian, own.angles, rows_of(&results[1], at, k_))};
    }
    const auto reach = traced<2>(kernels::Reach{job_.state_axes->chart}, {orientation, step.arm});
    const Traced to_position = transpose(picking(recording, own.vectors[0], d_));
    return {expected.value + to_position * reach[0],
            expected.jacobian + to_position * rows_of(&reach[1], at, k_)};
  }

  FilterStep filtering(Recording& recording, const Message& message, const Gaussian& before) const {
    const bool from_message = message.starts && job_.starts_with != nullptr;
    FilterStep step{{recording, message.starts && !from_message ? prior() : before}};
    if (message.gap) step.after = step.dynamics.emplace(dynamics(recording, message))(step.before);
    if (!message.updates && !from_message) return step;

    Gaussian given = message_at(message.row);
    const Axes axes = measured_axes(given.cov);
    const Traced pick = recording.add(Matrix(Matrix::Identity(d_, d_))(axes, Eigen::indexing::all));
    given.cov = given.cov.cwiseMin(kDouble.largest);
    step.h = recording.add(read<double>(job_.values.matrix, message.row, d_, k_));
    const bool has_frame = job_.values.frame.data != nullptr;
    step.frame =
        recording.add(has_frame ? read<double>(job_.values.frame, message.row, kernels::kFrameSize, 1)
                                : Matrix::Zero(kernels::kFrameSize, 1));
    const bool has_arm = job_.values.arm.data != nullptr;
    step.arm = recording.add(has_arm ? read<double>(job_.values.arm, message.row, 3, 1) : Matrix::Zero(3, 1));
    step.parameters = recording.add(parameters_);
    const TracedGaussian& seen = step.seen.emplace(recording, given);
    if (axes.empty() && !from_message) return step;
    const TracedGaussian measured{pick * seen.mean, sandwich(pick, seen.cov)};
    const Traced identity = recording.add(Matrix::Identity(k_, k_));
    TracedModel expected{pick * step.h * step.after.mean, pick * step.h};
    const Traced& h = expected.jacobian;
    if (from_message) {
      const Traced lacked = identity - transpose(h) * h;
      step.after = {
          transpose(h) * measured.mean +
              lacked * recording.add(read<double>({const_cast<double*>(job_.initial_mean)}, 0, k_, 1)),
          sandwich(transpose(h), measured.cov) + job_.initial_variance * lacked};
      if (!has_arm) return step;
      const Traced position = picking(recording, job_.state_axes->vectors[0], k_);
      step.after.cov =
          step.after.cov + scaled(transpose(step.arm) * step.arm, transpose(position) * position);
      return step;
    }
    if (job_.models.measure != nullptr)
      expected = run_model(*job_.models.measure, step.after.mean, step.frame, step.parameters, axes);
    if (job_.state_axes != nullptr) {
      const auto [value, jacobian] = sight(step, seen.mean, axes);
      expected = {pick * value, pick * jacobian};
    }
    Matrix turns = measured.mean.value() - expected.value.value();
    for (Eigen::Index i = 0; const Eigen::Index axis : axes) {
      turns(i, 0) =
          job_.is_angle != nullptr && job_.is_angle[axis] != 0 ? turns(i, 0) - wrap(turns(i, 0)) : 0;
      ++i;
    }
    const Traced error = measured.mean - recording.add(turns) - expected.value;
    const Traced c = sandwich(h, step.after.cov) + measured.cov;
    const Traced gain = step.after.cov * transpose(h) * inverse(c, kDouble);
    const Traced distance = transpose(error) * inverse(c, kDouble) * error;
    const Number volume = static_cast<Number>(h.value().rows()) * std::log(2 * std::numbers::pi_v<Number>);
    step.distance = distance.value()(0, 0);
    step.cost = 0.5L * (distance + log_det(c, kDouble) + recording.add(number(volume)));
    // Joseph's form is stationary in the gain, which it may therefore take as a constant.
    const Traced fixed = recording.add(gain.value());
    step.after = {stepped(step.after.mean, gain * error),
                  sandwich(identity - fixed * h, step.after.cov) + sandwich(fixed, measured.cov)};
    return step;
  }

  [[nodiscard]] Status timing_of(const Message& message, bool ended) const {
    return attempt(
        [&] {
          if (!std::isfinite(message.time) || (!ended && message.time - time_ >= 1e30L) ||
              !densities_.allFinite())
            throw Fault{Status::not_finite};
          if (densities_.minCoeff() < 0) throw Fault{Status::negative_variance};
          if (job_.starts_with == nullptr) static_cast<void>(prior());
        },
        {});
  }

  /// Decides what a message does, and does it.
  Status admit(Message& message) {
    const bool ended = message.time - last_used_ > job_.motion.max_age || strikes_ >= job_.restart_after;
    const Status timing = timing_of(message, ended);
    Axes measured;
    Status status = attempt([&] { measured = measured_axes(message_at(message.row).cov); }, {});
    if (status == Status::ok) status = timing;
    if ((job_.values.transition.data != nullptr ? timing : status) != Status::ok) return status;
    const auto first_of = [&](Status fault) { return status != Status::ok ? status : fault; };
    for (int i = 0; i < d_ && ended && job_.starts_with != nullptr; ++i) {
      if (job_.starts_with[i] != 0 && std::ranges::count(measured, i) == 0)
        return first_of(Status::unobserved);
    }
    const auto try_to_move = [&] {
      Recording recording;
      static_cast<void>(dynamics(
          recording,
          {.row = message.row, .time = message.time, .gap = message.time - time_})({recording, state_}));
    };
    if (const Status fault = ended ? Status::ok : attempt(try_to_move, {}); fault != Status::ok)
      return first_of(fault);
    if (!read<double>(job_.values.matrix, message.row, d_, k_).allFinite())
      status = first_of(Status::not_finite);

    message.starts = ended;
    if (!ended) message.gap = message.time - time_;
    message.updates = status == Status::ok && (!ended || job_.starts_with == nullptr);
    status = first_of(take_in(message, measured.size()));
    time_ = message.time;
    segment_ += ended ? 1 : 0;
    if (job_.segment != nullptr) job_.segment[message.row] = segment_;
    if (ended || (status == Status::ok && !measured.empty())) {
      last_used_ = message.time;
      strikes_ = 0;
    }
    return status;
  }

  Status take_in(Message& message, std::size_t measured) {
    const auto advance = [&] {
      Recording recording;
      const FilterStep step = filtering(recording, message, state_);
      if (!(step.distance <= kDouble.largest)) throw Fault{Status::not_finite};
      if (job_.gates != nullptr && !message.starts && step.distance > job_.gates[measured])
        throw Fault{Status::gated};
      state_ = message.filtered = step.after.value();
      write(job_.values.cost, message.row, step.cost ? step.cost->value() : number(0));
    };
    const Status status = attempt(advance, {});
    if (status == Status::ok) return status;
    ++strikes_;
    message.updates = false;
    advance();
    return status;
  }

  [[nodiscard]] bool is_smoothed(std::size_t at) const {
    return job_.smooths && at + 1 < messages_.size() && !messages_[at + 1].starts;
  }

  struct SmoothingStep {
    TracedGaussian filtered;
    TracedGaussian next;
    Dynamics dynamics;
    TracedGaussian result;
  };

  SmoothingStep smoothing(Recording& recording, std::size_t at) const {
    const TracedGaussian own(recording, messages_[at].filtered);
    const TracedGaussian next(recording, messages_[at + 1].result);
    Dynamics moves = dynamics(recording, messages_[at + 1]);
    const TracedGaussian predicted = moves(own);
    Matrix more = Matrix::Zero(k_, k_);
    if (attempt([&] { factorise(predicted.cov.value(), kDouble); }, {}) != Status::ok) {
      for (int i = 0; i < k_; ++i)
        more(i, i) = predicted.cov.value()(i, i) > 0 ? 1e-12L * predicted.cov.value()(i, i) : 1;
    }
    const Traced gain = own.cov * transpose(moves.f) * inverse(predicted.cov + recording.add(more), kDouble);
    const Traced kept = recording.add(Matrix::Identity(k_, k_)) - gain * moves.f;
    Traced error = next.mean - predicted.mean;
    if (job_.turns) {
      const kernels::Triple& turn = job_.state_axes->angles;
      const std::array ends{part_of(next.mean, turn), part_of(predicted.mean, turn),
                            recording.add(Matrix::Zero(3, 1))};
      error = with_part(error, turn, traced(kernels::Difference{}, ends)[0]);
    }
    return {own,
            next,
            moves,
            {stepped(own.mean, gain * error), sandwich(kept, own.cov) + sandwich(gain, moves.q + next.cov)}};
  }

  void collect(const Dynamics& moves, Message& message) {
    message.grad_f += moves.f.gradient();
    message.grad_q += symmetric_part(moves.q.gradient());
    if (job_.values.transition.data != nullptr) return;
    message.grad_gap += moves.gap.gradient()(0, 0);
    add_density_gradients(job_.motion, moves, grad_densities_);
    grad_parameters_ += moves.parameters.gradient();
  }

  void pull_back_to_filtered() {
    for (Message& message : messages_) message.grad_f = message.grad_q = Matrix::Zero(k_, k_);
    Gaussian passed = zeros();
    for (std::size_t at = 0; at < messages_.size(); ++at) {
      Message& message = messages_[at];
      if (job_.gradients.state_mean.data != nullptr && job_.status[message.row] == Status::ok) {
        const Gaussian given = gaussian(job_.gradients.state_mean, job_.gradients.state_cov, message.row, k_);
        passed = {passed.mean + given.mean, passed.cov + symmetric_part(given.cov)};
      }
      message.grad_filtered = std::exchange(passed, zeros());
      if (!is_smoothed(at)) continue;
      Recording recording;
      const SmoothingStep step = smoothing(recording, at);
      step.result.add_gradient(message.grad_filtered);
      recording.pull_back();
      message.grad_filtered = step.filtered.gradient();
      passed = step.next.gradient();
      collect(step.dynamics, messages_[at + 1]);
    }
  }

  void pull_back() {
    const kernels::TrackArrays& out = job_.gradients;
    pull_back_to_filtered();
    Gaussian passed = zeros();
    Gaussian grad_prior = zeros();
    Number grad_next_gap = 0;
    for (std::size_t at = messages_.size(); at-- > 0;) {
      Message& message = messages_[at];
      Recording recording;
      const FilterStep step = filtering(recording, message, at > 0 ? messages_[at - 1].filtered : zeros());
      step.after.add_gradient(passed);
      step.after.add_gradient(message.grad_filtered);
      if (step.cost) step.cost->gradient() += read<double>(out.cost, message.row, 1, 1);
      recording.pull_back();
      passed = step.before.gradient();
      if (message.starts) {
        grad_prior = {grad_prior.mean + passed.mean, grad_prior.cov + passed.cov};
        passed = zeros();
      }
      if (step.dynamics) collect(*step.dynamics, message);
      write(out.transition, message.row, message.grad_f);
      write(out.noise, message.row, message.grad_q);
      write(out.time, message.row, number(message.grad_gap - std::exchange(grad_next_gap, message.grad_gap)));
      if (!step.seen) continue;
      write(out.mean, message.row, step.seen->gradient().mean);
      write(out.cov, message.row, step.seen->gradient().cov);
      write(out.matrix, message.row, step.h.gradient());
      write(out.frame, message.row, step.frame.gradient());
      write(out.arm, message.row, step.arm.gradient());
      grad_parameters_ += step.parameters.gradient();
    }
    write(out.process_noise, group_, grad_densities_);
    write(out.motion_params, group_, grad_parameters_);
    write(out.prior_mean, group_, grad_prior.mean);
    write(out.prior_cov, group_, grad_prior.cov);
  }

  const ScanJob& job_;
  Index group_;
  int d_;
  int k_;
  std::vector<Message> messages_;
  Matrix densities_ = number(0);
  Matrix grad_densities_;
  Matrix parameters_;
  Matrix grad_parameters_;

  Gaussian state_ = zeros();
  Number time_ = 0;
  Number last_used_ = -INFINITY;
  int strikes_ = 0;
  Index segment_ = -1;
};

}  // namespace

void predict(const Item& x) {
  const Gaussian given = x.gaussian("mean", "cov", true);
  const Matrix time = x.input("time");
  const double gap = static_cast<double>(x.input("at")(0, 0) - time(0, 0));
  const Matrix densities = x.input("process_noise");
  if (!given.cov.allFinite()) throw Fault{Status::dimension_mismatch};
  if (gap < 0 || gap > x.job.motion.max_age) throw Fault{Status::expired};
  if (densities.minCoeff() < 0) throw Fault{Status::negative_variance};

  Recording recording;
  const TracedGaussian state(recording, given);
  Dynamics moves = kinematics(recording, x.job.motion, x.job.sizes.d(), gap, densities);
  moves.model = x.job.models.motion;
  moves.turns = x.job.frame;
  moves.parameters = recording.add(x.input("motion_params"));
  const TracedGaussian moved = moves(state);
  const Matrix bound = times(moves.f.value().cwiseAbs(), given.cov.diagonal().cwiseSqrt());
  x.set_output("new_mean", wrap_angles(moved.mean.value(), x.job.screen));
  x.set_output("new_cov", clamped(sandwich(moves.f.value(), given.cov), bound.cwiseAbs2()) + moves.q.value());
  if (!x.job.pulls_back) return;

  moved.add_gradient({x.gradient_at("new_mean"), x.gradient_at("new_cov")});
  recording.pull_back();
  Matrix grad_densities = Matrix::Zero(densities.rows(), 1);
  add_density_gradients(x.job.motion, moves, grad_densities);
  x.set_gradient("mean", state.mean.gradient());
  x.set_gradient("cov", state.cov.gradient());
  x.set_gradient("at", moves.gap.gradient());
  x.set_gradient("time", -moves.gap.gradient());
  x.set_gradient("process_noise", grad_densities);
  x.set_gradient("motion_params", moves.parameters.gradient());
}

void track(const ScanJob& job) {
  for (Index group = 0; group < job.groups.count; ++group) {
    check_for_interrupt();
    TrackRun(job, group).run();
  }
}

}  // namespace fusegrad::engine::reference
