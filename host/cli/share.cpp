#include <deque>
#include <filesystem>
#include <memory>
#include <numbers>
#include <unordered_map>

#include <fmt/format.h>

#include "host/arrays/array_rows.hpp"
#include "host/arrays/degrees.hpp"
#include "host/cli/batch_job.hpp"
#include "host/cli/command.hpp"
#include "host/shares/share_file.hpp"

namespace fusegrad::cli {
namespace {

using host::MessageTable;

struct ShareOptions : BatchOptions {
  using BatchOptions::BatchOptions;

  int parties = 0;
  std::string folder;
};

/// A sum cannot wrap. It need not if every sender keeps its angles within a quarter turn of 0.
void check_angles(const MessageTable& messages, const host::Job& job, const StateSpace& space) {
  if (space.orientation() && space.orientation()->is_vector())
    throw std::invalid_argument(
        "a rotation cannot be summed in private; leave the orientation out with `axes`");
  const double limit = job.steps->degrees ? 90 : std::numbers::pi / 2;
  for (const int kept : space.angles()) {
    const int axis = job.sensors.axes.empty() ? kept : job.sensors.axes[kept];
    for (Index row = 0; std::cmp_less(row, messages.size()); ++row) {
      const auto [mean, cov] = host::view_of(messages.batch(), row);
      if (axis >= std::ssize(mean) || !(std::abs(mean[axis]) > limit) ||
          cov[axis * (mean.size() + 1)] >= 1e300)
        continue;
      messages.refuse(
          row, fmt::format("{} is an angle, and one that is over a quarter turn from 0 cannot be summed in "
                           "private; leave it out with `axes`",
                           space.has_names() ? space.kept()[kept] : fmt::format("axis {}", kept)));
    }
  }
}

/// Writes each party its share of each message.
void deal(BatchJob& job, MessageTable& messages, const Sensors& sensors,
          const std::vector<std::string>& names, std::span<const int> axes_in_degrees, int parties) {
  std::deque<shares::ShareWriter> writers;
  const RingElement origin = shares::random_element();
  for (int party = 0; party < parties; ++party)
    writers.emplace_back(job.output(party).sink(),
                         shares::ShareHeader{parties, party, {origin}, names, messages.has_named_columns()});

  const MessageBatch& batch = messages.batch();
  std::unordered_map<Index, int>
      dim_of;  // As in `fuse`, a group has the dimension of its first valid member.
  const auto deal_row = [&](Index row, shares::ScreenedForm screened) {
    const host::EstimateView estimate = host::view_of(batch, row);
    const int dim = sensors.kept_dim(estimate.dim());
    Status status = estimate.fit(sensors) == Status::ok ? screened.status : Status::dimension_mismatch;
    if (status == Status::ok) dim_of.try_emplace(batch.object[row], dim);
    if (const auto known = dim_of.find(batch.object[row]); known != dim_of.end() && known->second != dim)
      status = Status::dimension_mismatch;
    if (status != Status::ok) return job.set_aside(messages, row, status);
    if (!screened.in_range) {
      messages.refuse(row,
                      "the estimate is out of range for a share: the mean, the inverse covariance and their "
                      "product must be below 2^95, and each variance below 2^80 or inf; change the units");
    }
    auto parts = shares::split(std::move(screened.form.values), parties);
    for (int party = 0; party < parties; ++party)
      writers[party].write({Id(batch[row].object), 1, {screened.form.dim, std::move(parts[party])}});
  };

  const std::vector<Index> rows = host::counting(messages.size());
  for (std::size_t done = 0; done < rows.size(); job.show_progress(messages, done)) {
    std::vector<host::EstimateView> estimates(host::slice_end(job.runtime(), batch, rows, done) - done);
    for (std::size_t k = 0; k < estimates.size(); ++k) estimates[k] = host::view_of(batch, done + k);
    std::deque<Estimate> in_radians;
    for (host::EstimateView& view :
         std::span(estimates).first(axes_in_degrees.empty() ? 0 : estimates.size())) {
      Estimate& own = in_radians.emplace_back(
          Estimate{{view.mean.begin(), view.mean.end()}, {view.cov.begin(), view.cov.end()}});
      host::scale_axes(own.mean, own.cov, own.mean.size(), axes_in_degrees, host::kDegree);
      view = host::view_of(own);
    }
    for (auto& screened : shares::to_information(job.runtime(), estimates, sensors))
      deal_row(rows[done++], std::move(screened));
  }
  for (shares::ShareWriter& writer : writers) writer.finish();
}

/// Together its files are the estimates, so a new folder is for its owner alone.
std::vector<std::string> prepare_folder(const std::filesystem::path& folder, int parties) {
  if (create_directories(folder)) permissions(folder, std::filesystem::perms::owner_all);
  std::vector<std::string> paths(parties);
  for (int party = 0; party < parties; ++party) paths[party] = folder / fmt::format("share-{}", party);
  return paths;
}

ExitCode share(const ShareOptions& options) {
  if (options.parties < 2 || options.parties > Io::kMostParties)
    throw std::invalid_argument(fmt::format("--parties must be from 2 to {}", Io::kMostParties));
  if (options.folder.empty() || options.folder == "-") throw std::invalid_argument("-o must name a folder");
  BatchJob job(options, prepare_folder(options.folder, options.parties));
  MessageTable messages = job.read();
  const host::Job settings = job.job_for(messages);
  const StateSpace space(messages.names(), settings.sensors);
  if (!messages.batch().pose.values().empty() || space.has_sighting())
    throw std::invalid_argument(
        "sightings and poses are in each sender's own frame; run transform on them first");
  check_angles(messages, settings, space);
  if (job.reading().frame() != nullptr && options.origin.empty())
    throw std::invalid_argument(
        "fixes can be summed only from one origin, so every sender must give the same `origin`");
  deal(job, messages, settings.sensors, space.kept(),
       settings.steps->degrees ? host::angular_axes(messages.names()) : std::vector<int>(), options.parties);
  return job.finish(messages, "shared");
}

}  // namespace

Command share_command() {
  const auto options = std::make_shared<ShareOptions>(host::kForShare);
  return {.name = "share",
          .summary = "Splits messages into secret shares, one file for each party",
          .examples = {"fusegrad share messages.csv --parties 3 -o ours"},
          .flags = flags_of(
              static_cast<BatchOptions&>(*options),
              {{"--parties", &options->parties, "The number of parties; only all together see the data"},
               {"-o,--output", &options->folder, "The folder for share-0, share-1 and so on"}}),
          .required = {"FILE", "--parties", "--output"},
          .run = [options] { return share(*options); }};
}

}  // namespace fusegrad::cli
