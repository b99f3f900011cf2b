/// Every option, once. docs/architecture.md says how to add one.
#include <algorithm>
#include <array>
#include <cmath>

#include "host/options/options.hpp"

namespace fusegrad::host {
namespace {

constexpr int kGrouping = kForGradients | kForFuse;
constexpr int kTracking = kForGradients | kForTrack | kForCalibrate | kForTracker;
constexpr int kFindingTracks = kForGradients | kForTrack | kForTracker | kForChannel;
constexpr int kMoving = kGrouping | kTracking | kForAssociate;
constexpr int kStepping = kMoving | kForTransform | kForScore;
constexpr int kReading = kStepping | kForShare;
constexpr int kElsewhere = kForChannel | kForArrays;

template <class Enum>
Choice choice(Enum& field, std::vector<std::string> words) {
  return {std::move(words), static_cast<std::size_t>(field),
          [&field](std::size_t chosen) { field = static_cast<Enum>(chosen); }};
}

void require(bool holds, const char* cause) {
  if (!holds) throw std::invalid_argument(cause);
}

void check_rule(const Options& o) { rule_named(o.rule); }
void check_fusion(const Options& o) {
  Fusion fusion = o.fusion;
  if (!o.rule.empty()) fusion.rule = rule_named(o.rule);
  require(!o.rule.empty() || fusion == Fusion(fusion.rule),
          "only intersection has weights and smoothing, and no rule was given");
  fusion.check();
}
void check_gate(const Options& o) { Sensors{.gate = o.job.sensors.gate}.check(); }
void check_association(const Options& o) {
  require(o.job.associate > 0 && o.job.associate < 1,
          "an association's gate is a probability between 0 and 1, such as 0.999");
}
void check_max_age(const Options& o) { require(o.steps.motion.max_age >= 0, "an age must be 0 or more"); }

// NOLINTNEXTLINE(cppcoreguidelines-macro-usage): a lambda in each row would hide the table.
#define FIELD(value) [](Options& o) -> Field { return value; }

// clang-format off
constexpr auto kOptions = std::to_array<OptionInfo>({
  // What to compute
  {"cost", kForGradients | kForChannel, FIELD(&o.cost), "The name of a built-in cost"},
  {"expr", kForGradients | kForChannel, FIELD(&o.expression),
   "Your own cost, of the estimate (m, S), its target (t, T) and e = m - t"},
  {"set", kStepping | kForChannel, FIELD(&o.parameters), "A parameter of a cost or a model, as in s=1.02",
   {}, nullptr, "params"},
  {"target", kForGradients | kForChannel, FIELD(&o.target),
   "A table of targets (default: mean 0, no covariance)"},
  {"weight", kForChannel, FIELD(&o.job.weight), "Multiply the cost and its gradients by this (default: 1)",
   {}, [](const Options& o) { require(std::isfinite(o.job.weight), "the weight must be finite"); }},
  {"learn", kForCalibrate, FIELD(&o.learn),
   "Any of scale or axis-scale, drift, bias, delay, mount, lever, process-noise and a model's parameters. "
   "SENDER.NAME learns it for one sender (default: what the data determine)"},
  {"anchor", kForCalibrate, FIELD(&o.anchor),
   "Keep this sender's bias, mount, lever, delay and correction fixed"},
  {"target", kForCalibrate, FIELD(&o.target),
   "A table of the objects' true values, with times if they move (default: compare the messages)"},
  {"truth", kForScore, FIELD(&o.truth), "A file of targets, or of the objects' poses"},
  {"gospa", kForScore, FIELD(&o.gospa),
   "Match results to the truth by distance, up to this cutoff, and give the GOSPA metric"},

  // Groups
  {"rule", kForFuse | kForArrays, FIELD(&o.rule),
   "The rule that fuses each group (default: robust)", {}, check_rule},
  {"through", kForGradients | kForChannel, FIELD(&o.rule),
   "Fuse each object's messages by this rule, and take the cost of the result", {}, check_rule},
  {"by", kForFuse, FIELD(choice(o.job.by, {"object", "sender"})),
   "Fuse the messages about each object, or those from each sender"},
  {"weights", kGrouping | kElsewhere, FIELD(choice(o.fusion.weights, {"det", "trace", "equal"})),
   "Intersection's weights minimise the determinant or the trace, or are equal", {}, check_fusion},
  {"smoothing", kGrouping | kElsewhere, FIELD(&o.fusion.smoothing),
   "Keep intersection's weights positive and smooth, as in 0.01", {}, check_fusion},
  {"within", kGrouping | kElsewhere, FIELD(&o.within),
   "First fuse each sender's messages of an object by this rule",
   {}, [](const Options& o) { rule_named(o.within); }},
  {"associate", kGrouping | kFindingTracks, FIELD(&o.job.associate),
   "Find the objects by association, with this gate, as in 0.999", {}, check_association},
  {"gate", kForAssociate, FIELD(&o.job.associate),
   "The probability that two messages about one object pass the gate, as in 0.999", {}, check_association},
  {"scene", kGrouping | kForAssociate, FIELD(&o.scene),
   "The column that says which messages are about one moment", "associate"},
  {"scene", kForScore, FIELD(&o.scene), "The column that says which results are about one moment", "gospa"},
  {"gate", kGrouping | kTracking | kElsewhere, FIELD(&o.job.sensors.gate),
   "Set aside messages past this quantile as outliers, as in 0.99", {}, check_gate},
  {"max_age", kForChannel, FIELD(&o.window_seconds),
   "Seconds on the node's clock for which a group remembers a message. If given, it also ends silent "
   "tracks (default: 30)",
   {}, [](const Options& o) { require(o.window_seconds >= 0, "max_age must be 0 or more"); }},
  {"publish", kForChannel, FIELD(&o.publish),
   "With 'fused', send the group's estimate or the track's state after each gradient",
   {}, [](const Options& o) { require(o.publish == "fused", "the one thing to publish is 'fused'"); }},

  // Motion
  {"motion", kMoving | kElsewhere, FIELD(&o.steps.motion.model),
   "How objects move: random-walk, constant-velocity, constant-acceleration, constant-turn, or a model "
   "(default: constant-velocity for a track, and the cost innovation)"},
  {"state", kMoving | kElsewhere, FIELD(&o.steps.motion.state), "Name the axes of the motion's state", "motion"},
  {"process_noise", kMoving | kForChannel, FIELD(&o.steps.process_noise),
   "The density of the motion's noise: one number, or one for each axis that is not a rate (default: "
   "learnt by track and calibrate)", "motion",
   [](const Options& o) {
     const auto is_density = [](double value) { return value >= 0 && std::isfinite(value); };
     require(std::ranges::all_of(o.steps.process_noise, is_density),
             "`process_noise` must be finite, and 0 or more");
   }},
  {"max_age", kMoving | kForArrays, FIELD(&o.steps.motion.max_age),
   "Seconds of message time after which a message expires, or a silent track ends", "motion"},
  {"expire_after", kForChannel, FIELD(&o.steps.motion.max_age),
   "A channel's name for --max-age", "motion", check_max_age},
  {"every", kGrouping | kForTrack | kForChannel, FIELD(&o.job.every),
   "Give results at each multiple of so many seconds", "motion",
   [](const Options& o) { next_multiple(0, o.job.every.value_or(0)); }},
  {"at", kGrouping | kForAssociate, FIELD(&o.at), "Predict to this time (default: each group's latest)", "motion"},
  {"measure", kTracking | kElsewhere, FIELD(&o.steps.motion.measure),
   "A model that gives the messages' axes from the state", "motion"},
  {"initial", kTracking | kElsewhere, FIELD(&o.steps.motion.initial),
   "A first guess at an axis that a track's first message lacks, as in speed=1", "motion"},
  {"outliers", kTracking | kElsewhere, FIELD(choice(o.steps.motion.outliers, {"soften", "keep"})),
   "Whether a message that is far from the others counts for less"},
  {"initial_variance", kTracking | kElsewhere, FIELD(&o.steps.motion.initial_variance),
   "A prior variance for each axis that a track's first message lacks (default: assume nothing)"},
  {"restart_after", kTracking | kElsewhere, FIELD(&o.steps.motion.restart_after),
   "Start a track again after so many outliers in a row; 0 is never"},
  {"confirm", kFindingTracks, FIELD(&o.job.tracking.confirm),
   "A track that association finds counts once it has so many messages", "associate"},
  {"lag", kForTracker | kForChannel, FIELD(&o.job.tracking.lag),
   "Seconds by which a message may be older than its track's newest (default: 0)", "motion"},
  {"max_tracks", kFindingTracks, FIELD(&o.job.tracking.max_tracks),
   "The most tracks that a tracker or association holds at once", "motion"},
  {"smooth", kForTrack | kForArrays, FIELD(&o.steps.motion.smooth),
   "Use a track's later messages too for each of its rows"},

  // Senders and axes
  {"senders", kStepping | kForChannel, FIELD(&o.senders),
   "A table of each sender's bias, scale, drift, delay, mount, lever and model"},
  {"poses", kStepping | kForChannel, FIELD(&o.poses), "A table of where each sender was, and when"},
  {"correct", kStepping | kForChannel, FIELD(&o.steps.correct),
   "A model that corrects each message, as in 'range = range / s'"},
  {"names", kReading | kElsewhere, FIELD(&o.steps.names), "Name a file's numbered axes, as in x,y,vx,vy"},
  {"axes", kReading | kElsewhere, FIELD(&o.axes),
   "Keep these axes, as in 0,1,5 or x,y,yaw, and number them from 0"},
  {"angles", kStepping | kElsewhere, FIELD(&o.angles), "These axes are angles, which wrap"},
  {"min_variance", kReading | kElsewhere, FIELD(&o.job.sensors.min_variance), "Raise smaller variances to this",
   {}, [](const Options& o) { Sensors{.min_variance = o.job.sensors.min_variance}.check(); }},

  // Reading
  {"keep", kGrouping | kForTransform | kForAssociate | kForCalibrate | kForScore | kForShare | kForChannel,
   FIELD(choice(o.job.keep, {"newest", "all"})),
   "Use a sender's newest message about each object, or all. Innovation, and robust on sightings, use all"},
  {"keep", kForTrack | kForTracker, FIELD((Choice{{"all"}, 0, [&o](std::size_t) { o.job.keep = Keep::all; }})),
   "A track uses every message"},
  {"rename", kReading | kForChannel, FIELD(&o.renames),
   "Read the column OLD as NEW, as in id=object,east=x; OLD= ignores it"},
  {"zero_is_unmeasured", kReading, FIELD(&o.zero_is_unmeasured), "Take a variance of 0 to mean \"not measured\""},
  {"std", kReading, FIELD(&o.spreads), "The standard deviation of axes that have no spread, as in 2 or x=2,y=2,z=5"},
  {"origin", kReading | kForChannel, FIELD(&o.origin),
   "Where x, y and z start, as LAT,LON,HEIGHT (default: the first fix)"},
  {"degrees", kReading | kForChannel, FIELD(&o.steps.degrees), "Every angle, and its spread, is in degrees"},
  {"radians", kReading | kForChannel, FIELD(&o.radians), "Angles are in radians, even those beyond a whole turn",
   {}, [](const Options& o) { require(!o.radians || !o.steps.degrees, "`radians` excludes `degrees`"); }},
  {"time_unit", kReading | kForChannel, FIELD(choice(o.time_unit, {"s", "ms", "us", "ns"})),
   "The unit of times that are plain numbers; results are in seconds"},
  {"max_gap", kStepping | kForChannel, FIELD(&o.max_gap),
   "Do not interpolate poses or truth across a gap of more seconds (default: ten times their usual gap)",
   {}, [](const Options& o) { require(o.max_gap.value_or(0) >= 0, "`max_gap` must be 0 or more"); }},

  // Where to compute
  {"precision", kStepping | kForNode, FIELD(choice(o.job.precision, {"f64", "f32"})),
   "The precision of the covariances and the arithmetic; means are always float64"},
  {"backend", kReading | kForNode | kForRuntime, FIELD(&o.runtime.backend),
   "Where to compute: auto, cpu, cuda or reference"},
  {"device", kReading | kForNode | kForRuntime, FIELD(&o.runtime.device), "Which GPU to use, from 0"},
  {"threads", kReading | kForNode | kForRuntime, FIELD(&o.runtime.threads),
   "The most CPU threads to use (default: every core)"},
});
// clang-format on

#undef FIELD

}  // namespace

std::vector<OptionInfo> options_for(Use use) {
  std::vector<OptionInfo> some;
  std::ranges::copy_if(kOptions, std::back_inserter(some),
                       [use](const OptionInfo& option) { return (option.uses & use) != 0; });
  return some;
}

bool is_option(std::string_view name) { return std::ranges::count(kOptions, name, &OptionInfo::name) > 0; }

}  // namespace fusegrad::host
