#pragma once

#include <array>
#include <memory>

#include "fusegrad/loss_node.hpp"
#include "host/batch/steps.hpp"

namespace fusegrad::host {

/// A channel's steps as the engine takes them. Only the thread that steps the node may use it.
class ChannelTerms {
 public:
  /// Tries them on a message, so that a mistake throws `std::invalid_argument` now, and never in a step.
  ChannelTerms(const ChannelCost& spec, const Runtime& runtime);

  [[nodiscard]] bool serves(const ChannelCost& spec) const {
    return spec.steps == given_ && spec.sensors == sensors_;
  }
  [[nodiscard]] const Steps& steps() const { return steps_; }

  /// `ok`, or why the message must stay out of a batch, whose other messages it could spoil.
  [[nodiscard]] Status admit(const InfoView& message) const;
  [[nodiscard]] Circumstances circumstances(const InfoView& message);

 private:
  void add_parameters();
  void add_senders();
  [[nodiscard]] Status trial(const Runtime& runtime, std::size_t dim, std::size_t pose_size);

  std::shared_ptr<const ChannelSteps> given_;
  Sensors sensors_;
  Steps steps_;
  bool takes_planar_poses_ = false;
  bool takes_spatial_poses_ = false;
};

}  // namespace fusegrad::host
