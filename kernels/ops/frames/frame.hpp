/// A message's frame: its mount and then its pose, each as the six numbers of a pose in space. It carries
/// them, and their gradients, between `to_common` and a track that has a model of its measurements.
#pragma once

#include "kernels/jobs.hpp"
#include "kernels/linalg/rows.hpp"

namespace fusegrad::kernels {

enum class FramePart : std::uint8_t { mount = 0, pose = kFrameSize / 2 };

/// Where number i of a pose of that size goes.
constexpr int place_in_frame(FramePart part, int size, int i) {
  return static_cast<int>(part) + (size == 3 && i == 2 ? 5 : i);
}

template <class Lane>
FUSEGRAD_NOINLINE void clear_frame(const Operand& frame, const Rows<Lane>& rows) {
  for (int k = 0; frame.data != nullptr && k < kFrameSize; ++k)
    scatter(frame.as<double>() + k, rows, Lane{}, kFrameSize);
}

template <class Lane, class Dim>
FUSEGRAD_NOINLINE void store_in_frame(const Operand& frame, const Rows<Lane>& rows, FramePart part,
                                      const Vector<Wide<Lane>, Dim>& pose) {
  for (int i = 0; frame.data != nullptr && i < pose.dim(); ++i)
    scatter<Wide<Lane>>(frame.as<double>() + place_in_frame(part, pose.dim(), i), rows, pose[i], kFrameSize);
}

/// The gradient at a pose, with that at its copy in the frame added.
template <class Lane, class Dim>
FUSEGRAD_NOINLINE Vector<Lane, Dim> plus_frame(Vector<Lane, Dim> gradient, const Operand& grad_frame,
                                               const Rows<Lane>& rows, FramePart part) {
  FUSEGRAD_SHARE(crew, i, 0, gradient.dim())
    gradient[i] += gather<Lane>(grad_frame.as<RealOf<Lane>>() + place_in_frame(part, gradient.dim(), i), rows,
                                grad_frame.stride);
  return gradient;
}

}  // namespace fusegrad::kernels
