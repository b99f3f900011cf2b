/// Between a job's arrays and the reference's own numbers.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <span>

#include "engine/backends/reference/maths.hpp"

namespace fusegrad::engine::reference {

template <class Real>
inline constexpr Limits kLimits{.unit_roundoff = std::numeric_limits<Real>::epsilon() / 2,
                                .largest = std::numeric_limits<Real>::max()};

/// An item's row of an operand.
template <class T>
Matrix read(const kernels::Operand& from, std::size_t item, int height, int width) {
  Matrix values(height, width);
  std::copy_n(from.as<T>() + (from.index != nullptr ? from.index[item] : item) * from.stride, values.size(),
              values.data());
  return values;
}

/// One row of a result, which is null if nobody wants it.
class Output {
 public:
  template <class T>
  Output(T* base, std::size_t row, std::size_t size)
      : start_(base != nullptr ? base + row * size : nullptr),
        size_(base != nullptr ? size : 0),
        is_float32_(sizeof(T) == sizeof(float)) {}

  void blank() const {
    for (std::size_t k = 0; k < size_; ++k) put(k, std::numeric_limits<Number>::quiet_NaN());
  }

  void write_infinity(std::size_t at) const {
    if (at < size_) put(at, std::numeric_limits<Number>::infinity());
  }

  /// Throws `Fault` for a number that it cannot hold.
  void write(const Number* from) const {
    for (std::size_t k = 0; k < size_; ++k) {
      if (!(std::abs(from[k]) <= (is_float32_ ? kLimits<float> : kLimits<double>).largest))
        throw Fault{Status::not_finite};
      put(k, from[k]);
    }
  }

 private:
  void put(std::size_t k, Number value) const {
    if (is_float32_) {
      static_cast<float*>(start_)[k] = static_cast<float>(value);
    } else {
      static_cast<double*>(start_)[k] = static_cast<double>(value);
    }
  }

  void* start_;
  std::size_t size_;
  bool is_float32_;
};

/// Runs `work`, and blanks the outputs if it finds a fault.
inline Status attempt(const std::function<void()>& work, std::span<const Output> outputs) {
  try {
    work();
    return Status::ok;
  } catch (const Fault& fault) {
    for (const Output& output : outputs) output.blank();
    return fault.reason;
  }
}

}  // namespace fusegrad::engine::reference
