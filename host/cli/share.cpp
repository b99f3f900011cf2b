#include <deque>
#include <filesystem>
#include <memory>
#include <unordered_map>

#include "host/arrays/array_rows.hpp"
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

/// Writes each party its share of each message.
class Dealer {
 public:
  Dealer(BatchJob& job, const ShareOptions& options, MessageTable& messages, const Sensors& sensors)
      : job_(job), options_(options), messages_(messages), sensors_(sensors) {
    const RingElement origin = shares::random_element();
    for (int party = 0; party < options.parties; ++party) {
      writers_.emplace_back([&file = job.output(party)](std::string_view bytes) { file.write(bytes); },
                            shares::ShareHeader{options.parties, party, {origin}});
    }
  }

  void deal(std::span<const Index> rows) {
    std::vector<host::EstimateView> estimates;
    estimates.reserve(rows.size());
    for (const Index row : rows) estimates.push_back(host::view_of(batch_, row));
    auto forms = shares::to_information(job_.runtime(), estimates, sensors_);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const Status status = status_in_group(rows[i], forms[i].status);
      if (status == Status::ok) {
        deal(rows[i], std::move(forms[i]));
      } else {
        job_.set_aside(messages_, rows[i], status);
      }
    }
  }

  void finish() {
    for (shares::ShareWriter& writer : writers_) writer.finish();
  }

 private:
  /// As in `fuse`, a group has the dimension of its first valid member.
  Status status_in_group(Index row, Status own) {
    const host::EstimateView estimate = host::view_of(batch_, row);
    if (estimate.fit(sensors_) != Status::ok) return Status::dimension_mismatch;
    const int dim = sensors_.kept_dim(estimate.dim());
    if (own == Status::ok) dim_of_.try_emplace(batch_.object[row], dim);
    const auto known = dim_of_.find(batch_.object[row]);
    return known != dim_of_.end() && known->second != dim ? Status::dimension_mismatch : own;
  }

  void deal(Index row, shares::ScreenedForm screened) {
    if (!screened.in_range) {
      messages_.refuse(row,
                       "the estimate is out of range for a share: the mean, the inverse covariance and their "
                       "product must be below 2^95, and each variance below 2^80 or inf; change the units");
    }
    auto parts = shares::split(std::move(screened.form.values), options_.parties);
    for (int party = 0; party < options_.parties; ++party)
      writers_[party].write({Id(batch_[row].object), 1, {screened.form.dim, std::move(parts[party])}});
  }

  BatchJob& job_;
  const ShareOptions& options_;
  MessageTable& messages_;
  const MessageBatch& batch_ = messages_.batch();
  const Sensors& sensors_;
  std::deque<shares::ShareWriter> writers_;
  std::unordered_map<Index, int> dim_of_;
};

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
  if (!messages.batch().pose.values().empty() ||
      StateSpace(messages.names(), settings.sensors).has_sighting())
    throw std::invalid_argument(
        "sightings and poses are in each sender's own frame; run transform on them first");

  Dealer dealer(job, options, messages, settings.sensors);
  const std::vector<Index> rows = host::counting(messages.size());
  for (std::size_t done = 0, end = 0; done < rows.size(); done = end) {
    end = host::slice_end(job.runtime(), messages.batch(), rows, done);
    dealer.deal(std::span(rows).subspan(done, end - done));
    job.show_progress(messages, end);
  }
  dealer.finish();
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
              {{"--parties", &options->parties, "How many; all of them together can see the estimates"},
               {"-o,--output", &options->folder, "The folder for share-0, share-1 and so on"}}),
          .required = {"FILE", "--parties", "--output"},
          .run = [options] { return share(*options); }};
}

}  // namespace fusegrad::cli
