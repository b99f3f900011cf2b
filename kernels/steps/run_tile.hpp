#pragma once

#include "kernels/steps/rows.hpp"
#include "kernels/work.hpp"

namespace fusegrad::kernels {

/// The runs from `first` on, one in each lane. Lane 0 has the longest.
template <class Lane>
class RunTile {
 public:
  FUSEGRAD_KERNEL RunTile(const Pass& pass, Index first) {
    FUSEGRAD_FOR(lane, 0, kWidth<Lane>) {
      const Run run = pass.runs[lane < pass.run_count - first ? first + lane : first];
      first_[lane] = run.first;
      length_[lane] = run.length;
      outputs_[lane] = run.output;
      Lanes<Lane>::set(lengths_, lane, static_cast<RealOf<Lane>>(run.length));
    }
  }

  [[nodiscard]] FUSEGRAD_KERNEL Index steps() const { return length_[0]; }
  [[nodiscard]] FUSEGRAD_KERNEL const Rows<Lane>& outputs() const { return outputs_; }
  [[nodiscard]] FUSEGRAD_KERNEL Mask<Lane> ended(Index step) const {
    return lengths_ <= constant<Lane>(step);
  }

  /// Where each lane is at this step. One whose run has ended repeats lane 0.
  [[nodiscard]] FUSEGRAD_KERNEL Rows<Lane> inputs(Index step) const {
    Rows<Lane> rows;
    FUSEGRAD_FOR(lane, 0, kWidth<Lane>) rows[lane] = (step < length_[lane] ? first_[lane] : first_[0]) + step;
    return rows;
  }

 private:
  Rows<Lane> first_;
  Rows<Lane> length_;
  Rows<Lane> outputs_;
  Lane lengths_{};
};

}  // namespace fusegrad::kernels
