/// What the steps of a tile's tracks share, and the gradients at it.
#pragma once

#include "kernels/patterns/scan/tracks.hpp"
#include "kernels/tape/model.hpp"

namespace fusegrad::kernels {

template <class Lane, class Dim>
struct TrackInputs {
  const ScanJob& job;
  Rows<Lane> tracks;
  Lane* scratch;                ///< For the models
  Vector<Lane, Dim> densities;  ///< The densities are 0 if the caller gives F and Q.

  FUSEGRAD_NOINLINE TrackInputs(const ScanJob& its_job, const Rows<Lane>& numbers, Lane* its_scratch)
      : job(its_job),
        tracks(numbers),
        scratch(its_scratch),
        densities(Dim(max(job.sizes[Extent::densities], 1)), Lane{}) {
    const Operand& from = job.values.process_noise;
    if (from.data != nullptr)
      densities = load_vector<Lane>(from.as<double>(), from.stride, tracks, densities.dim());
  }

  /// The caller's H, or the one that picks the messages' axes out of the state.
  [[nodiscard]] FUSEGRAD_NOINLINE Square<Lane, Dim> matrix(const Rows<Lane>& messages) const {
    return load_matrix<Lane>(job.values.matrix.as<double>(), job.values.matrix.stride, messages,
                             Dim(job.sizes.d()), Dim(job.sizes.k()));
  }

  [[nodiscard]] FUSEGRAD_NOINLINE ModelRun<Lane, Dim> motion(const Step<Lane>& step) const {
    const ModelRun<Lane, Dim> run(*job.models.motion, scratch, step.moves);
    run.set_extra(0, step.gap);
    run.load_parameters(job.values.motion_params, tracks);
    return run;
  }

  [[nodiscard]] FUSEGRAD_NOINLINE ModelRun<Lane, Dim> measure(const Rows<Lane>& messages,
                                                              Mask<Lane> lanes) const {
    const ModelRun<Lane, Dim> run(*job.models.measure, scratch, lanes);
    run.load_extras(job.values.frame, messages);
    run.load_parameters(job.values.motion_params, tracks);
    return run;
  }
};

/// What becomes of the gradients at a message's own inputs.
enum class Giving : std::uint8_t { nothing, stores, adds };

/// Where a pull-back along the tracks leaves the gradients at their inputs.
template <class Lane, class Dim>
struct TrackSums {
  Vector<Lane, Dim> densities;
  Lane* parameters;
  int stride;  ///< From one parameter to the next
  Giving giving;

  FUSEGRAD_NOINLINE void add_parameters(const ModelRun<Lane, Dim>& run, const ScanJob& job) const {
    if (giving == Giving::nothing) return;
    FUSEGRAD_SHARE(crew, p, 0, job.sizes[Extent::model]) parameters[p * stride] += run.grad_parameter(p);
  }

  /// The gradient at one number of each row.
  FUSEGRAD_NOINLINE void give(const Operand& to, int column, const Rows<Lane>& rows, Lane gradient) const {
    if (to.data == nullptr || giving == Giving::nothing) return;
    auto* first = to.as<double>() + column;
    if (giving == Giving::adds) gradient += gather<Lane>(first, rows, to.stride);
    scatter(first, rows, gradient, to.stride);
  }
};

}  // namespace fusegrad::kernels
