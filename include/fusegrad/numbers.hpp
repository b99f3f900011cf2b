/// The types of the numbers in the engine's arrays.
#pragma once

#include <concepts>
#include <cstdint>

namespace fusegrad {

/// A position in a batch, or the number of a sender, object or group.
using Index = std::int32_t;

/// The largest dimension d of an estimate.
inline constexpr int kMaxDim = 512;

/// Chooses `Real` where estimates do not come as arrays.
enum class Precision : std::uint8_t { f64, f32 };

/// `double`, `float`, `Index` and `Status`.
enum class VarType : std::uint8_t { f64, f32, index, status };

template <class Real>
concept FloatingPoint = std::same_as<Real, double> || std::same_as<Real, float>;

}  // namespace fusegrad
