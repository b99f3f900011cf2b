/// Under a `measure`, senders measure different things, and a track may absorb their slow errors. Ranges from
/// anchors that stand close together do so: a bias on one only turns the track.
#pragma once

#include "host/calibration/likelihood.hpp"

namespace fusegrad::host {

/// Whether the senders' biases are known far less well together than each would be alone.
bool hides_slow_errors(const Problem& problem, const Unknowns& unknowns, const Sample& sample);

/// For senders whose errors persist, and whose slow errors are hidden. Such data show only a part of the
/// variance, so they cannot prove that the stated one is too large. It stays, and what was not seen counts as
/// a slow drift.
void keep_stated_noise(const Tables& start, Tables& found);

}  // namespace fusegrad::host
