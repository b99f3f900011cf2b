#include "host/cli/disagreement.hpp"

#include <fmt/format.h>

#include "host/arrays/chi_squared.hpp"

namespace fusegrad::cli {
namespace {

constexpr double kConfidence = 0.999;

}  // namespace

void Disagreement::test(std::span<const host::Agreement> groups) {
  for (const auto [statistic, degrees] : groups) {
    if (degrees == 0) continue;
    const auto [entry, is_new] = quantiles_.try_emplace(degrees);
    if (is_new) entry->second = host::chi_squared_quantile(kConfidence, degrees);
    ++tested_;
    failed_ += statistic > entry->second ? 1 : 0;
  }
}

std::string Disagreement::warning(const host::Job& job) const {
  if (failed_ == 0) return {};
  std::string text = fmt::format(
      "{} of {} {} failed the agreement test at {}: the members are further apart than their covariances "
      "allow.\n"
      "One group in 1,000 fails by chance. Otherwise the fused estimate is not to be believed. Likely "
      "causes:\n",
      failed_, tested_, tested_ == 1 ? "group" : "groups", kConfidence);
  const bool keeps_all = job.keep == Keep::all;
  const auto suggest = [&](bool is_open, std::string_view cause, std::string_view remedy) {
    if (is_open) text += fmt::format("  {:<45} {}\n", cause, remedy);
  };
  suggest(job.sensors.gate == 0, "outliers, or one name for two objects", "--gate 0.99");
  suggest(keeps_all && !job.within, "repeated sightings with the same error", "--within intersection");
  const bool moves = job.has_motion();
  suggest(!moves, "objects that moved between messages", "--motion M, or the command track");
  suggest(moves, "objects that move more than the motion says", "a larger --process-noise, or --max-age S");
  suggest(job.sensors.angles.empty(), "angles that wrap", "--angles AXES");
  suggest(true, "covariances that are too small", "--min-variance V, or the rule mixture");
  suggest(true, "senders in different frames or units", "--poses FILE, --senders FILE");
  return text;
}

}  // namespace fusegrad::cli
