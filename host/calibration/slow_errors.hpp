/// Under a `measure`, senders measure different things, and a track may absorb their slow errors. Ranges from
/// anchors that stand close together do so: a bias on one only turns the track.
#pragma once

#include <optional>

#include "host/calibration/likelihood.hpp"

namespace fusegrad::host {

/// Whether the senders' biases are known far less well together than each would be alone.
bool hides_slow_errors(const Problem& problem, const Unknowns& unknowns, const Sample& sample);

/// Given a fit with drifts, fits the `white` unknowns and biases. It keeps those unknowns and returns their
/// point if they fit at least as well, and each bias is known to well within its sender's noise.
std::optional<Point> biases_in_place_of_drifts(Likelihood& likelihood, const Point& point,
                                               const Unknowns& white);

/// For senders whose errors persist, and whose slow errors are hidden. Such data show only a part of the
/// variance, so they cannot prove that the stated one is too large. It stays, and what was not seen counts as
/// a slow drift.
void keep_stated_noise(const Tables& start, Tables& found);

}  // namespace fusegrad::host
