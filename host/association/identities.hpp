/// How well results keep the identities of the true objects.
#pragma once

#include <span>
#include <vector>

#include "host/association/matcher.hpp"
#include "host/association/scores.hpp"

namespace fusegrad::host {

/// Adds the identity switches and MOTA of Bernardin and Stiefelhagen (2008), and the IDF1 of Ristani and
/// others (2016). `matcher` holds the true objects. Each sender is judged by itself, and all by the sums of
/// their counts. `true_rows` says how many true objects each sender was to find.
void add_identities(Scores& scores, const CommonEstimates& estimates, const Matcher& matcher,
                    const Identities& ids, std::span<const std::size_t> true_rows, bool truth_has_scenes);

/// A track is live from its first row to its last. Returns the share of the live tracks that have no row,
/// over the scenes in which each sender has rows. With `shares_tracks`, an id is the same track for every
/// sender.
double share_of_lacking_rows(const CommonEstimates& estimates, const Identities& ids, bool shares_tracks);

}  // namespace fusegrad::host
