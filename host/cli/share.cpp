#include <algorithm>
#include <deque>
#include <filesystem>
#include <memory>
#include <unordered_map>

#include "host/batch/columns.hpp"
#include "host/cli/batch_job.hpp"
#include "host/cli/commands.hpp"
#include "host/io/input_error.hpp"
#include "host/shares/share_file.hpp"

namespace fusegrad::cli {
namespace {

using host::MessageTable;

struct ShareOptions : BatchOptions {
  int parties = 0;
  std::string folder;
};

/// Writes each party its share of each message.
class Dealer {
 public:
  Dealer(BatchJob& job, const ShareOptions& options, MessageTable& messages)
      : job_(job), options_(options), messages_(messages) {
    const RingElement origin = shares::random_element();
    for (int party = 0; party < options.parties; ++party) {
      writers_.emplace_back([&file = job.output(party)](std::string_view bytes) { file.write(bytes); },
                            shares::ShareHeader{options.parties, party, {origin}});
    }
  }

  void deal(std::span<const MessageTable::Row> rows) {
    std::vector<host::EstimateView> estimates;
    for (const auto& row : rows) estimates.push_back(row.estimate());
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
  /// As in `fuse`, a group has the dimension of its first sound member.
  Status status_in_group(const MessageTable::Row& row, Status own) {
    if (host::admit(row.estimate(), sensors_) != Status::ok) return Status::dimension_mismatch;
    const int dim = sensors_.kept_dim(row.dim);
    if (own == Status::ok) dim_of_.try_emplace(row.object, dim);
    const auto known = dim_of_.find(row.object);
    return known != dim_of_.end() && known->second != dim ? Status::dimension_mismatch : own;
  }

  void deal(const MessageTable::Row& row, shares::ScreenedForm screened) {
    if (!screened.in_range) {
      throw host::InputError(
          messages_.paths()[row.file], row.line,
          "the estimate is out of range for a share: the mean, the inverse covariance and their "
          "product must be below 2^95, and each variance below 2^80 or inf; change the units");
    }
    auto parts = shares::split(std::move(screened.form.values), options_.parties);
    for (int party = 0; party < options_.parties; ++party)
      writers_[party].write({messages_.object(row), 1, {screened.form.dim, std::move(parts[party])}});
  }

  BatchJob& job_;
  const ShareOptions& options_;
  MessageTable& messages_;
  const Sensors& sensors_ = job_.terms().sensors();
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
  const Terms& terms = job.terms();
  job.check_dimension(messages, terms.sensors(), std::nullopt);
  const bool has_poses =
      std::ranges::any_of(messages.rows(), [](const auto& row) { return row.pose_size > 0; });
  if (has_poses || terms.common_names(terms.sensors()) != terms.all_steps().kept_names(terms.sensors()))
    throw std::invalid_argument(
        "sightings and poses are in each sender's own terms; run transform on them first");

  Dealer dealer(job, options, messages);
  for (std::size_t done = 0; done < messages.rows().size();) {
    const auto rows = messages.slice_from(done);
    dealer.deal(rows);
    job.show_progress(messages, done += rows.size());
  }
  dealer.finish();
  return job.finish(messages, "shared");
}

Command::Run declare_share(Flags& flags) {
  const auto options = std::make_shared<ShareOptions>();
  flags.add("--parties", &options->parties, "How many; all of them together can see the estimates")
      .required();
  flags.add("-o,--output", &options->folder, "The folder for share-0, share-1 and so on").required();
  add_flags(flags, *options);
  return [options] { return share(*options); };
}

}  // namespace

Command share_command() {
  return {.name = "share",
          .summary = "Splits messages into secret shares, one file for each party",
          .examples = {"fusegrad share messages.csv --parties 3 -o ours"},
          .declare = declare_share};
}

}  // namespace fusegrad::cli
