/// The stages of a calibration: a white fit, the drifts, and the standard errors.
#include "fusegrad/calibrate.hpp"

#include <cmath>
#include <tuple>

#include "host/arrays/array_rows.hpp"
#include "host/arrays/chi_squared.hpp"
#include "host/calibration/best_fit.hpp"
#include "host/calibration/delays.hpp"
#include "host/calibration/doubts.hpp"
#include "host/calibration/drifts.hpp"
#include "host/calibration/rounds.hpp"
#include "host/calibration/scatter.hpp"
#include "host/calibration/slow_errors.hpp"
#include "host/calibration/stillness.hpp"

namespace fusegrad {
namespace host {
namespace {

constexpr double kLowestGate = 0.95;  // Making up for the lost tail overshoots by 5% here, and by 17% at 0.9.
constexpr double kConfidence = 0.999;  // With which a value must be evident, to be learnt unasked

Evidence evidence_in(const Operation& settings, const ArrayViews& inputs, bool has_truth) {
  const bool has_fixed_targets = inputs.contains("target_mean") || inputs.contains("target_cov");
  if (has_truth && has_fixed_targets)
    throw std::invalid_argument("targets either move or stand still, not both");
  if (has_truth && !inputs.contains("time"))
    throw std::invalid_argument("a `target` with times needs the time of each message");
  const bool has_targets = has_truth || has_fixed_targets;
  if (settings.motion.model.empty()) return has_targets ? Evidence::targets : Evidence::disagreement;
  if (has_targets) throw std::invalid_argument("a calibration takes a `motion` or a `target`, not both");
  return Evidence::innovation;
}

/// A process noise that is neither given nor asked for has a number for each base axis.
Unknowns first_unknowns(const Operation& settings, const ArrayViews& inputs,
                        const CalibrationOptions& options, const Sample& sample, Learning learning) {
  std::vector<std::string> axes(1);
  if (!settings.motion.model.empty() && !inputs.contains("process_noise") &&
      std::ranges::count(options.learn, "process-noise") == 0)
    axes = base_axes(settings, sample);
  if (count_tied(axes) == axes.size()) axes.resize(1);
  learning.tied_densities = count_tied(axes);
  return {settings, learning.without("drift"), start_of(settings, inputs, sample, learning, axes.size())};
}

/// For each sender and axis, whether the sender has messages and none of them measures the axis.
std::vector<bool> lacking_axes(const Sample& sample, Index senders) {
  const std::size_t dim = sample.dim();
  std::vector<bool> lacking(senders * dim);
  for (const Index sender : sample.sender)
    std::fill_n(lacking.begin() + sender * static_cast<std::ptrdiff_t>(dim), dim, true);
  for (std::size_t i = 0; i < sample.size(); ++i) {
    for (std::size_t axis = 0; axis < dim; ++axis) {
      if (!std::isinf(sample.cov[i][axis * (dim + 1)])) lacking[sample.sender[i] * dim + axis] = false;
    }
  }
  return lacking;
}

class Calibrator {
 public:
  Calibrator(const Runtime& runtime, const Operation& settings, const ArrayViews& inputs,
             const CalibrationOptions& options, Sample sample)
      : inputs_(inputs),
        options_(options),
        wanted_(learning_of(settings, inputs, options, sample)),
        usual_(wanted_),
        first_(first_unknowns(settings, inputs, options, sample, wanted_)),
        lacking_(lacking_axes(sample, first_.senders())),
        problem_{runtime,
                 settings,
                 evidence_in(settings, inputs, options.truth != nullptr),
                 only(inputs, {"target_mean", "target_cov"}),
                 options.truth.get(),
                 [this](std::size_t rows, double cost) { report(rows, cost); },
                 !settings.motion.model.empty()},
        is_blind_(hides_slow_errors(problem_, first_, sample)),
        chosen_(is_blind_ && options.learn.empty() ? noise_alone(sample) : first_),
        rounds_(problem_, chosen_, std::move(sample),
                [this](int round, std::size_t rows) {
                  std::tie(progress_.round, progress_.rows) = std::tie(round, rows);
                }),
        point_(rounds_.run()) {}

  Calibration run() {
    if (problem_.evidence == Evidence::disagreement && objects_move(fit(), point_))
      throw std::runtime_error("the senders agree that the objects move, so give a `motion`");
    if (wanted_.has("drift") && fit().sample().size() > 0)
      problem_.models_drift ? learn_drifts_in_tracks() : learn_drifts();
    if (is_blind_ && options_.learn.empty()) prefer_constant_biases();
    if (options_.learn.empty() && !options_.anchor && problem_.evidence != Evidence::targets) {
      for (const char* word : {"delay", "bias"}) drop_unless_evident(word);
    }
    return finish();
  }

 private:
  [[nodiscard]] Likelihood& fit() const { return rounds_.fit(); }

  /// Where slow errors are hidden, biases and delays would follow the model's own faults. Only a clock that
  /// is far off is learnt.
  Unknowns noise_alone(const Sample& sample) {
    Point scanned = Point::Zero(first_.size());
    Likelihood everything(problem_, first_, sample);
    find_delays(everything, scanned);
    for (const char* word : {"bias", "delay", "process-noise"}) {
      if (word != std::string_view("process-noise") || inputs_.contains("process_noise"))
        wanted_ = wanted_.without(word);
    }
    for (Eigen::Index k = 0; k < scanned.size(); ++k) {
      if (scanned[k] != 0) wanted_.items.push_back({"delay", first_[k].sender});
    }
    Learning learning = first_.learning();
    learning.items = wanted_.without("drift").items;
    return first_.with(learning, first_.start());
  }

  /// If constant biases explain the errors that persist, nothing slow is left to hide.
  void prefer_constant_biases() {
    const std::optional<Point> found = biases_in_place_of_drifts(fit(), point_, chosen_);
    if (!found) return;
    is_blind_ = false;
    wanted_ = usual_;
    point_ = minimise(fit(), fit().change_unknowns(first_, *found), kRoundTolerance);
    point_ = reweigh(fit(), point_, rounds_.softens());
  }

  void report(std::size_t rows, double cost) {
    ++progress_.evaluations;
    if (progress_.round == 0) return;
    if (rows == progress_.rows) progress_.cost = cost;
    if (options_.progress && (rows == progress_.rows || rows == 0)) options_.progress(progress_);
  }

  void learn_drifts_in_tracks() {
    point_ = add_drifts(fit(), point_, wanted_);
    if (fit().unknowns().learns("drift")) point_ = reweigh(fit(), point_, rounds_.softens());
  }

  /// The noise is then known, and the other unknowns are fitted once more under it.
  void learn_drifts() {
    std::optional<Tables> found = drifts_of_residuals(fit(), point_, wanted_);
    if (!found) return;
    const Unknowns white = fit().unknowns();
    const std::size_t dim = fit().sample().dim();
    noise_ = {{"scale", white.at(point_).at("scale")},
              {"drift", white.start().at("drift")},
              {"drift_time", white.start().at("drift_time")}};
    for (auto& [name, table] : noise_) table.errors.resize(table.values.size());
    const CalibratedInput& factors = found->at("scale");
    for (Index sender = 0; sender < white.senders(); ++sender) {
      const std::size_t first = sender * factors.shape.back();
      for (std::size_t at = sender * dim; at < (sender + 1) * dim; ++at) {
        // Each axis has only its share of the evidence.
        noise_["scale"].errors[at] = noise_["scale"].values[at] * factors.errors[first] *
                                     std::sqrt(wanted_.has("axis-scale") ? dim : 1);
        noise_["scale"].values[at] *= factors.values[first];
      }
      for (const char* name : {"drift", "drift_time"}) {
        if (!wanted_.has("drift", sender)) continue;
        noise_[name].values[sender] = found->at(name).values[sender];
        noise_[name].errors[sender] = found->at(name).errors[sender];
      }
    }
    Tables start = white.start();
    start.at("scale") = noise_.at("scale");
    point_ = fit().change_unknowns(white.with(white.learning().without("scale").without("axis-scale"), start),
                                   point_);
    point_ = minimise(fit(), point_, kRoundTolerance);
  }

  /// With nothing to hold them, such values are learnt only if the fit is worse without them than chance
  /// explains.
  void drop_unless_evident(const std::string& word) {
    const Unknowns all = fit().unknowns();
    if (!all.learns(word)) return;
    point_ = minimise(fit(), point_, kLastTolerance);  // The gain may lie along a shallow valley.
    Learning rest = all.learning().without(word);
    const std::vector<Learning::Item> plain = word == "bias" ? plain_biases() : std::vector<Learning::Item>();
    rest.items.insert(rest.items.end(), plain.begin(), plain.end());
    const Unknowns fewer = all.with(rest, all.start());
    const Eigen::Index degrees = count_measured(all) - count_measured(fewer);
    if (degrees == 0) return;
    const double cost = fit().at(point_).cost;
    const Point point = minimise(fit(), fit().change_unknowns(fewer, point_), kLastTolerance);
    if (2 * (fit().at(point).cost - cost) < chi_squared_quantile(kConfidence, static_cast<double>(degrees))) {
      point_ = point;
      wanted_ = wanted_.without(word);
      wanted_.items.insert(wanted_.items.end(), plain.begin(), plain.end());
    } else {
      static_cast<void>(fit().change_unknowns(all, point));
    }
  }

  /// The biases that a motion determines with no anchor, if one of them is far from its start. A test of all
  /// biases together can miss that, since a larger process noise explains much of it.
  std::vector<Learning::Item> plain_biases() {
    if (problem_.evidence != Evidence::innovation) return {};
    const Unknowns& all = fit().unknowns();
    const Curvature curvature(fit(), point_, options_.most_exact_errors);
    const Eigen::VectorXd errors = curvature.errors();
    const double most = chi_squared_quantile(1 - (1 - kConfidence) / all.senders(), 1);
    std::vector<Learning::Item> items;
    bool is_any_far = false;
    for (Eigen::Index k = 0; k < all.size(); ++k) {
      if (all[k].input != "bias" || std::isinf(errors[k])) continue;
      items.push_back({"bias", all[k].sender});
      is_any_far = is_any_far || std::pow(curvature.minimum()[k] / errors[k], 2) > most;
    }
    if (!is_any_far) items.clear();
    return items;
  }

  /// Whether it belongs to one axis, which its sender's messages all lack.
  [[nodiscard]] bool is_unmeasured(const Unknowns::Unknown& own) const {
    return (own.input == "bias" || own.input == "scale") && own.count == 1 &&
           lacking_[own.sender * first_.start().at("bias").shape.back() + own.column];
  }

  [[nodiscard]] Eigen::Index count_measured(const Unknowns& unknowns) const {
    return std::ranges::count_if(counting(unknowns.size()),
                                 [&](Index k) { return !is_unmeasured(unknowns[k]); });
  }

  /// An axis that is not measured has nothing to learn. A density that is held below its start is too small
  /// to measure, so it is known to within its own size.
  Eigen::VectorXd errors_of(const Curvature& curvature) {
    Eigen::VectorXd errors = widened_errors(fit(), curvature);
    for (Eigen::Index k = 0; k < errors.size(); ++k) {
      const Unknowns::Unknown& own = fit().unknowns()[k];
      if (is_unmeasured(own)) errors[k] = 0;
      if (own.input == "process_noise" && fit().holds(k) && curvature.minimum()[k] < 0) errors[k] = 1;
    }
    return errors;
  }

  Calibration finish() {
    const BestFit best = best_fit_near(fit(), point_, options_.most_exact_errors);
    const Point& point = best.curvature.minimum();
    Calibration result;
    result.inputs = fit().unknowns().results(point, errors_of(best.curvature));
    result.status = rounds_.status();
    result.converged = best.converged;
    result.has_exact_errors = best.curvature.is_exact();
    for (const auto& [name, table] : noise_) result.inputs[name] = table;
    make_up_for_the_gate(result.inputs);
    if (is_blind_) keep_stated_noise(first_.start(), result.inputs);
    const auto is_asked_for = [](const std::string& word) {
      return word == "drift" || word.ends_with(".drift");
    };
    const std::vector<double>& shares = result.inputs.at("drift").values;
    if (std::ranges::count(shares, 0) == std::ssize(shares) &&
        std::ranges::none_of(options_.learn, is_asked_for)) {
      std::erase_if(result.inputs, [](const auto& input) { return input.first.starts_with("drift"); });
      wanted_ = wanted_.without("drift");
    }
    result.learnt = wanted_.words();
    fit().change_sample().starts = {};  // The summary is that of the tracks as the user gets them.
    std::tie(result.cost, result.residual) = summary_at(point);
    result.fits = problem_.evidence == Evidence::innovation ? fits_in_tracks(result) : fits_at(point);
    result.fits.resize(first_.senders());
    static_cast<void>(fit().change_unknowns(first_, point));
    progress_.round = 0;  // The fit is over, so nothing more is reported.
    std::tie(result.cost_before, result.residual_before) = summary_at(Point::Zero(first_.size()));
    result.evaluations = progress_.evaluations;
    return result;
  }

  void make_up_for_the_gate(Tables& tables) const {
    for (auto& [name, table] : tables) {
      for (std::size_t at = 0; (name == "scale" || name == "process_noise") && at < table.values.size();
           ++at) {
        const double factor =
            table.values[at] != first_.start().at(name).values[at] ? std::exp(rounds_.lost_tail()) : 1;
        table.values[at] *= factor;
        table.errors[at] *= factor;
      }
    }
  }

  std::pair<double, std::vector<double>> summary_at(const Point& point) {
    const Likelihood::Evaluation& found = fit().at(point);
    std::vector<double> residuals(rounds_.status().size() * found.dim, NAN);
    for (std::size_t i = 0; const Index row : fit().sample().row)
      found.residual(i++, &residuals[row * found.dim]);
    return {found.cost, std::move(residuals)};
  }

  [[nodiscard]] std::vector<SenderFit> fits_in_tracks(const Calibration& found) const {
    const Operation& settings = problem_.settings;
    const Operation track{.name = "track",
                          .sensors = settings.sensors,
                          .names = settings.names,
                          .motion = settings.motion,
                          .poses = settings.poses,
                          .correct = settings.correct};
    const ArrayViews arrays = found.applied_to(inputs_);
    return sender_fits(arrays, problem_.runtime.apply(track, arrays, {"innovation", "doubt"}));
  }

  /// With no track, a message's innovation is its distance from where the others put its object.
  std::vector<SenderFit> fits_at(const Point& point) {
    const Likelihood::Evaluation& found = fit().at(point);
    const std::size_t count = rounds_.status().size();
    std::vector<double> innovations(count * found.dim, NAN);
    std::vector<double> doubts(count, 1);
    Eigen::MatrixXd scratch;
    for (std::size_t i = 0; const Index row : fit().sample().row) {
      const std::span own = std::span(innovations).subspan(row * found.dim, found.dim);
      doubts[row] = fit().sample().doubt[i];
      found.whitened_residual(i++, own, scratch);
      for (double& axis : own) axis *= std::sqrt(doubts[row]);
    }
    return sender_fits(only(inputs_, {"sender", "group", "time"}),
                       {{{"innovation", innovations},
                         {"doubt", doubts},
                         {"status", rounds_.status()},
                         {"segment", std::vector<Index>(count)}}});
  }

  const ArrayViews& inputs_;
  const CalibrationOptions& options_;
  CalibrationProgress progress_;
  Learning wanted_;
  Learning usual_;  ///< What is wanted if no slow errors are hidden
  Unknowns first_;
  std::vector<bool> lacking_;
  Problem problem_;
  bool is_blind_;  ///< Whether the tracks hide slow errors
  Unknowns chosen_;
  Rounds rounds_;
  Point point_;
  Tables noise_;  ///< What was learnt from the residuals
};

}  // namespace
}  // namespace host

ArrayViews Calibration::applied_to(ArrayViews arrays) const {
  for (const auto& [name, input] : inputs) arrays[name] = {input.values, input.shape};
  return arrays;
}

Inputs<> Calibration::applied_to(Inputs<> fields) const {
  const auto set = [](View<double>& field, const CalibratedInput& own, bool has_vectors) {
    if (!own.values.empty()) field = {own.values, has_vectors ? static_cast<int>(own.shape.back()) : 0};
  };
  set(fields.bias, bias(), true);
  set(fields.scale, scale(), true);
  set(fields.delay, delay(), false);
  set(fields.mount, mount(), true);
  set(fields.lever, lever(), true);
  set(fields.drift, drift(), false);
  set(fields.drift_time, drift_time(), false);
  set(fields.correct_params, correct_params(), true);
  set(fields.process_noise, process_noise(), true);
  set(fields.motion_params, motion_params(), true);
  return fields;
}

const CalibratedInput& Calibration::input(const std::string& name) const {
  static const CalibratedInput kNone{};
  const auto found = inputs.find(name);
  return found != inputs.end() ? found->second : kNone;
}

Calibration calibrate(const Runtime& runtime, const Operation& settings, const ArrayViews& inputs,
                      const CalibrationOptions& options) {
  host::check_names("calibrate", inputs, 4,
                    {"mean", "cov", "sender", "group", "time", "pose", "pose_cov", "bias", "scale", "delay",
                     "mount", "lever", "drift", "drift_time", "correct_params", "process_noise",
                     "motion_params", "target_mean", "target_cov"});
  settings.sensors.check();
  if (settings.sensors.gate > 0 && settings.sensors.gate < host::kLowestGate)
    throw std::invalid_argument("this `gate` cuts too much to calibrate on; give 0.95 or more");
  return host::Calibrator(runtime, settings, inputs, options, host::Sample::read(runtime, settings, inputs))
      .run();
}

}  // namespace fusegrad
