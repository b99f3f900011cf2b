/// How well results keep the identities of the true objects.
#pragma once

#include <span>
#include <vector>

#include "host/association/matcher.hpp"
#include "host/association/scores.hpp"

namespace fusegrad::host {

/// Adds the identity switches and MOTA of Bernardin and Stiefelhagen (2008), and the IDF1 of Ristani and
/// others (2016). `matcher` holds the true objects. Each sender is judged by itself, and all by the sums of
/// their counts.
void add_identities(Scores& scores, const CommonEstimates& estimates, const Matcher& matcher,
                    const Identities& ids, std::size_t true_rows, bool truth_has_scenes);

}  // namespace fusegrad::host
