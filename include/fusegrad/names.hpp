/// The names of what is built in, so that a misspelt one does not compile.
///
///     fusegrad::Cost(fusegrad::cost::kNll)
#pragma once

/// For `Cost`. docs/maths.md has their formulas.
namespace fusegrad::cost {

inline constexpr const char* kLinear = "linear";
inline constexpr const char* kQuadratic = "quadratic";
inline constexpr const char* kExpectedQuadratic = "expected-quadratic";
inline constexpr const char* kNll = "nll";
inline constexpr const char* kStudentT = "student-t";
inline constexpr const char* kHuber = "huber";
inline constexpr const char* kKl = "kl";
inline constexpr const char* kReverseKl = "reverse-kl";
inline constexpr const char* kBhattacharyya = "bhattacharyya";
inline constexpr const char* kHellinger = "hellinger";
inline constexpr const char* kWasserstein = "wasserstein";
inline constexpr const char* kChance = "chance";
inline constexpr const char* kLogdet = "logdet";
inline constexpr const char* kTrace = "trace";
inline constexpr const char* kDisagreement = "disagreement";

}  // namespace fusegrad::cost

/// For `Motion::model`.
namespace fusegrad::motion {

inline constexpr const char* kRandomWalk = "random-walk";
inline constexpr const char* kConstantVelocity = "constant-velocity";
inline constexpr const char* kConstantAcceleration = "constant-acceleration";
inline constexpr const char* kConstantTurn = "constant-turn";

}  // namespace fusegrad::motion

/// For `CalibrationOptions::learn`.
namespace fusegrad::learn {

inline constexpr const char* kScale = "scale";
inline constexpr const char* kAxisScale = "axis-scale";
inline constexpr const char* kDrift = "drift";
inline constexpr const char* kBias = "bias";
inline constexpr const char* kDelay = "delay";
inline constexpr const char* kMount = "mount";
inline constexpr const char* kLever = "lever";
inline constexpr const char* kProcessNoise = "process-noise";

}  // namespace fusegrad::learn
