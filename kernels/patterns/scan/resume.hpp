/// The body of `Resume`.
#pragma once

#include <algorithm>

#include "kernels/patterns/scan/resume_slots.hpp"

namespace fusegrad::kernels {

template <class Model, class Lane, class Dim>
class ResumedSweep {
 public:
  FUSEGRAD_KERNEL ResumedSweep(const Resumption& own, const Tile<Lane, Dim>& tile, Lane* scratch)
      : own_(own),
        job_(own.job),
        tracks_(job_.groups, tile),
        model_(job_, tracks_.numbers(), kNoSmoother, tile.scratch),
        record_(scratch),
        rare_record_(record_ + record_size(job_.whole_dim())),
        carried_(rare_record_ + rare_record_size(job_.whole_dim())),
        track_(job_, tracks_, model_) {}

  FUSEGRAD_KERNEL void run() {
    if (own_.before != nullptr) {
      Lanes<Lane>::load(own_.before, tracks_.numbers().data(), own_.size, own_.filter_size(), carried_);
      pending_ = carried_[Carried::kPending];
      track_.each_field(Reader<Lane>{carried_ + Carried::kTime});
    }
    each_drifting_track([this](Index group) { assign_slots(group); });
    for (Index at = 0; at < tracks_.steps(); ++at) advance(at);
    if (job_.pulls_back) each_drifting_track([this](Index group) { pull_back_slots(group); });
  }

 private:
  static constexpr SmootherRows kNoSmoother{};

  using Formulas = typename Model::template In<Lane, Dim>;

  FUSEGRAD_KERNEL void each_drifting_track(const auto& visit) const {
    if constexpr (Formulas::kIsGeneral) {
      const Rows<Lane>& groups = tracks_.numbers();
      for (int lane = 0; job_.drift.coefficients != nullptr && lane < kWidth<Lane>; ++lane) {
        if (lane == kWidth<Lane> - 1 || groups[lane] != groups.back()) visit(groups[lane]);
      }
    }
  }

  void assign_slots(Index group) const {
    const std::size_t size = own_.size;
    const int count = own_.heard * Heard::kSize;
    auto* list = reinterpret_cast<double*>(carried_);
    std::fill_n(list, count, 0);
    if (own_.before != nullptr) std::copy_n(own_.before + (group + 1) * size - count, count, list);
    for (Index row = job_.groups.offsets[group]; row < job_.groups.offsets[group + 1]; ++row) {
      own_.age[row] =
          ResumedSlots(job_, list, own_.heard).template take<Dim>(row, *row_of<double>(own_.sender, row));
      if (own_.after != nullptr) std::copy_n(list, count, own_.after + (row + 1) * size - count);
    }
  }

  void pull_back_slots(Index group) const {
    for (Index row = job_.groups.offsets[group]; row < job_.groups.offsets[group + 1]; ++row)
      job_.gradients.time.as<double>()[row] +=
          GivenDrift(job_, row).pull_back_coefficients(job_, row, own_.age[row]).lag;
  }

  FUSEGRAD_KERNEL void advance(Index at) {
    Step<Lane> step(tracks_.rows(at), at);
    const Prefetch<Lane> to_prefetch{.consecutive = false, .rows = step.rows};
    const StepTape<Lane, true> tape{{job_.pulls_back ? record_ : nullptr}, {rare_record_}};
    Lane status = track_.take(step, to_prefetch, tape, true);
    if (job_.values.state_mean.data != nullptr) {
      const auto whole = model_.joined(track_.state());
      status =
          first_fault(status, fault_if_nan(nan_unless_finite(whole.mean) + nan_unless_finite(whole.cov)));
      step.shown.store(job_.values, step.rows, whole, to_prefetch);
    }
    if (own_.after != nullptr) carry(step);
    if (job_.pulls_back) status = first_fault(status, pull_back(step, to_prefetch));
    store_status(job_.status, step.rows, status);
  }

  /// A message with a fault of its own is forgotten, and so does not count among the later ones.
  FUSEGRAD_KERNEL void carry(const Step<Lane>& step) {
    Lane fault{};
    if (any(!step.used)) [[unlikely]] {
      const auto seen = load_messages<Lane, Dim>(job_, step.rows);
      fault = first_fault(seen.status, Cholesky(seen.cov).status());
    }
    store(own_.fault, step.rows, fault);
    carried_[Carried::kPending] = pending_ = select(is_ok(fault), max(pending_ - 1, step.ahead), pending_);
    track_.each_field(Writer<Lane>{carried_ + Carried::kTime});
    Lanes<Lane>::store(own_.after, step.rows.data(), own_.size, own_.filter_size(), carried_);
  }

  /// Returns the fault of a gradient that overflows.
  FUSEGRAD_KERNEL Lane pull_back(const Step<Lane>& step, const Prefetch<Lane>& to_prefetch) {
    auto adjoint = model_.zero();
    const Lane weight = select(step.updates, constant<Lane>(1), Lane{});
    const auto found = model_.pull_back(adjoint, step, weight, {{record_}, {rare_record_}});
    const Lane grad_time = select(step.moves, found.gap, Lane{});
    store_gaussian(job_.gradients.mean, job_.gradients.cov, step.rows, found.seen, to_prefetch);
    store(job_.gradients.time.as<double>(), step.rows, grad_time);
    return fault_if_nan(nan_unless_finite(found.seen.mean) + nan_unless_finite(found.seen.cov) +
                        nan_unless_finite(grad_time));
  }

  const Resumption& own_;
  const ScanJob& job_;
  Tracks<Lane> tracks_;
  Formulas model_;
  Lane* record_;
  Lane* rare_record_;
  Lane* carried_;
  RunningTrack<Formulas, Lane, Dim> track_;
  Lane pending_{};
};

template <class Model>
template <class Lane, class Dim>
FUSEGRAD_KERNEL void Resume<Model>::operator()(const Tile<Lane, Dim>& tile) const {
  if constexpr (Dim::kFixed) {
    constexpr int kAxes = 2 * Dim::kCapacity;
    Lane scratch[record_size(kAxes) + rare_record_size(kAxes) + checkpoint_size(kAxes)];
    ResumedSweep<Model, Lane, Dim>(*own, tile, scratch).run();
  } else {
    ResumedSweep<Model, Lane, Dim>(*own, tile, tile.scratch + model_scratch_size(own->job)).run();
  }
}

}  // namespace fusegrad::kernels
