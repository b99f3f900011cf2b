#include <algorithm>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <stdexcept>

#include <fmt/ranges.h>

#include "host/arrays/array_rows.hpp"
#include "host/arrays/estimate_view.hpp"
#include "host/cli/batch_flags.hpp"
#include "host/cli/batch_job.hpp"
#include "host/cli/command.hpp"
#include "host/cli/printers.hpp"
#include "host/pipeline/matching.hpp"
#include "host/pipeline/pipeline.hpp"

namespace fusegrad::cli {
namespace {

std::vector<host::Options> options_of(const std::vector<FileChannel>& channels) {
  std::vector<host::Options> all;
  all.reserve(channels.size());
  for (const FileChannel& channel : channels) all.push_back(channel.options);
  return all;
}

/// Reads the messages, and writes their gradients on each channel. If no row can be superseded and each
/// stands alone, rows are written while the rest is still unread.
class GradientsRun {
 public:
  GradientsRun(const BatchOptions& options, std::vector<FileChannel> channels, const std::string& config)
      : options_(options),
        channels_(std::move(channels)),
        job_(options, {options.output.path}, options_of(channels_), config) {
    for (std::size_t k = 0; k < channels_.size(); ++k) {
      const host::Job& job = job_.setup(k).options().job;
      rows_stand_alone_ = rows_stand_alone_ && !host::fusion_of(job) && !job.tracks() && job.associate == 0;
      (job.keep == Keep::all ? some_keep_all_ : some_keep_newest_) = true;
      if (job.every && channels_.size() > 1)
        throw std::invalid_argument("a channel that has the key every needs a file of its own here");
      std::string& name = channels_[k].channel.name;
      if (name.empty()) name = job.built_in() != nullptr ? job.built_in()->info().name : host::kInnovation;
    }
  }

  ExitCode run() {
    const Messages::Observer stream = [&](Messages& so_far) {
      if (!style_ && so_far.names().empty())
        unread_dim_ = host::largest_stated_dim(options_.files, job_.reading());
      answer(so_far);
    };
    Messages messages = job_.read(rows_stand_alone_ && !some_keep_newest_ ? stream : nullptr);
    answer(messages);
    return job_.finish(messages, "answered");
  }

 private:
  using Messages = host::MessageTable;

  /// One member's result on one channel.
  struct Reply {
    const host::ResultBatch* results;
    Index member;
    Index channel;

    [[nodiscard]] Index row() const { return results->groups.rows[member]; }
    [[nodiscard]] Status status() const { return results->status(member); }
  };

  void answer(Messages& messages) {
    for (std::size_t k = pipelines_.size(); k < channels_.size(); ++k) {
      host::Job job = job_.job_for(messages, k, unread_dim_);
      if (job.weight != 1 && job.built_in() != nullptr) job.cost = scaled(*job.built_in(), job.weight);
      pipelines_.emplace_back(std::move(job));
    }
    const MessageBatch& batch = messages.batch();
    const std::vector<Index> all = host::counting(messages.size());
    if (some_keep_all_ && some_keep_newest_) {
      newest_ = host::newest_rows(job_.runtime(), batch);
      is_newest_.assign(all.size(), false);
      for (const Index row : newest_) is_newest_[row] = true;
    }
    set_aside_strangers(messages);
    if (channels_.size() == 1) {
      return pipelines_[0].for_each_part(
          job_.runtime(), batch, members_of(0, batch, all),
          [&](const host::ResultBatch& results) { write(messages, {&results, 1}); });
    }
    std::vector<host::ResultBatch> results(channels_.size());
    std::size_t begin = 0;
    do {
      const std::size_t end =
          rows_stand_alone_ ? host::slice_end(job_.runtime(), batch, all, begin) : all.size();
      host::CostCalls calls;
      for (std::size_t k = 0; k < channels_.size(); ++k) {
        pipelines_[k].group(batch, members_of(k, batch, std::span(all).subspan(begin, end - begin)),
                            results[k].groups);
        pipelines_[k].run(job_.runtime(), batch, results[k], calls);
      }
      calls.run(job_.runtime());
      write(messages, results);
      begin = end;
    } while (begin < all.size());
  }

  [[nodiscard]] bool is_kept(std::size_t channel, Index row) const {
    return is_newest_.empty() || is_newest_[row] || pipelines_[channel].job().keep == Keep::all;
  }

  [[nodiscard]] std::vector<Index> members_of(std::size_t channel, const MessageBatch& batch,
                                              std::span<const Index> rows) const {
    const FileChannel::Senders& joins = channels_[channel].joins;
    // A group's members keep the order that they would have if every channel kept only the newest.
    if (!newest_.empty() && !rows_stand_alone_ && pipelines_[channel].job().keep == Keep::newest)
      rows = newest_;
    std::vector<Index> members(rows.begin(), rows.end());
    if (!joins) return members;
    std::erase_if(members, [&](Index row) {
      return !is_kept(channel, row) || !joins(batch.senders[batch.sender[row]]);
    });
    return members;
  }

  [[nodiscard]] bool answers(std::size_t channel, const MessageBatch& batch, Index row) const {
    return !channels_[channel].answers || channels_[channel].answers(batch.senders[batch.sender[row]]);
  }

  /// Accounts for the rows that no channel answers.
  void set_aside_strangers(Messages& messages) {
    for (Index row = 0; std::cmp_less(row, messages.size()); ++row) {
      Status status = Status::unknown_sender;
      for (std::size_t k = 0; k < channels_.size() && status != Status::ok; ++k) {
        if (answers(k, messages.batch(), row)) status = is_kept(k, row) ? Status::ok : Status::superseded;
      }
      if (status != Status::ok) job_.set_aside(messages, row, status);
    }
  }

  /// A valid message also gets its target's fault, which would send its reader to the wrong file.
  [[nodiscard]] bool is_fault_of(const Estimate& target, host::EstimateView message, const host::Job& job,
                                 Status status) const {
    const auto has_it = [&](host::EstimateView estimate, const std::vector<int>& axes) {
      host::EstimateColumns one;
      one.append(estimate, axes);
      one.cov.resize(one.mean.size() * one.mean.size());
      return host::screen(job_.runtime(), one, static_cast<int>(one.mean.size()),
                          status == Status::not_positive_definite, 0, job.precision)[0] == status;
    };
    if (status == Status::not_positive_definite)
      return !target.cov.empty() && has_it(host::view_of(target), {}) && !has_it(message, job.sensors.axes);
    return (status == Status::not_finite || status == Status::negative_variance ||
            status == Status::asymmetric) &&
           has_it(host::view_of(target), {});
  }

  void set_aside(Messages& messages, const Reply& reply) {
    const host::GroupBatch& groups = reply.results->groups;
    const host::Job& job = pipelines_[reply.channel].job();
    const InfoView message = messages.batch()[reply.row()];
    const Estimate* target =
        groups.targets.empty() ? nullptr : groups.targets[groups.group_of(reply.member)].estimate;
    std::vector<std::string> causes;
    if (channels_.size() > 1)
      causes.push_back(fmt::format("on channel '{}'", channels_[reply.channel].channel.name));
    if (reply.status() == Status::no_target) {
      causes.push_back(host::matches_targets(job)
                           ? "it matches no target that is free"
                           : fmt::format("the target file has none for object '{}'", message.object));
    }
    if (target != nullptr && is_fault_of(*target, host::view_of(message), job, reply.status()))
      causes.push_back(fmt::format("see object '{}' in the target file", message.object));
    job_.set_aside(messages, reply.row(), reply.status(), fmt::format("{}", fmt::join(causes, "; ")));
  }

  /// The columns have room for the largest d among the first replies and whatever may follow them.
  [[nodiscard]] host::TableStyle style_for(const Messages& messages, std::span<const Reply> first,
                                           std::size_t unanswered) const {
    int dim = unread_dim_;
    const auto widen = [&](std::size_t row) {
      dim = std::max(dim, host::view_of(messages.batch(), row).dim());
    };
    for (const Reply& reply : first) widen(reply.row());
    for (std::size_t row = rows_stand_alone_ ? unanswered : messages.size(); row < messages.size(); ++row)
      widen(row);
    int widest = 0;
    std::set<std::vector<std::string>> names;
    bool uses_time = false;
    for (const host::Pipeline& pipeline : pipelines_) {
      widest = std::max(widest, pipeline.job().sensors.kept_dim(dim > 0 ? dim : messages.first_dim()));
      names.insert(pipeline.result_names());
      uses_time = uses_time || pipeline.job().uses_time();
    }
    host::TableStyle style =
        job_.style(messages, widest, names.size() == 1 ? *names.begin() : std::vector<std::string>());
    style.has_time = pipelines_[0].job().every.has_value();
    style.has_grad_time = uses_time;
    return style;
  }

  /// Returns the replies that have a gradient, in the order of their messages, and sets the others aside.
  std::vector<Reply> replies_among(Messages& messages, std::span<const host::ResultBatch> by_channel) {
    std::vector<Reply> replies;
    for (Index k = 0; k < std::ssize(by_channel); ++k) {
      job_.note_agreements(by_channel[k]);
      for (Reply reply{&by_channel[k], 0, k}; reply.member < std::ssize(by_channel[k].of_members);
           ++reply.member) {
        if (!answers(k, messages.batch(), reply.row())) continue;
        reply.status() == Status::ok ? replies.push_back(reply) : set_aside(messages, reply);
      }
    }
    if (by_channel.size() > 1) std::ranges::stable_sort(replies, {}, &Reply::row);
    return replies;
  }

  void write(Messages& messages, std::span<const host::ResultBatch> by_channel) {
    const std::vector<Reply> replies = replies_among(messages, by_channel);
    std::size_t unanswered = 0;
    for (const host::ResultBatch& results : by_channel) {
      if (!results.groups.rows.empty())
        unanswered = std::max<std::size_t>(unanswered, results.groups.rows.back() + 1);
    }
    if (!style_) {
      style_ = style_for(messages, replies, unanswered);
      host::GradientWriter(job_.output().sink(), *style_).write_header();
    }
    const host::TableStyle& style = *style_;
    for (const Reply& reply : replies) {
      const int dim = host::view_of(messages.batch(), reply.row()).dim();
      if (style.has_room_for(pipelines_[reply.channel].job().sensors.kept_dim(dim))) continue;
      messages.refuse(reply.row(),
                      fmt::format("d rises to {} here, but the CSV header is written already; use "
                                  "--format jsonl, or put the largest d first",
                                  dim));
    }
    const auto print = [&](std::size_t begin, std::size_t end, const host::TextSink& sink) {
      host::GradientWriter table(sink, style);
      for (const Reply& reply : std::span(replies).subspan(begin, end - begin)) {
        InfoView message = messages.batch()[reply.row()];
        const host::GroupBatch& groups = reply.results->groups;
        host::ResultView result = reply.results->member(reply.member);
        if (!pipelines_[reply.channel].job().uses_time()) result.time = 0;
        if (style.has_time) message.time = groups.times[groups.group[reply.member]];
        table.write(message, channels_[reply.channel].channel, result);
      }
    };
    printers_.print(replies.size(), style.columns_dim, print, [&](std::size_t end, std::string_view text) {
      job_.output().write(text);
      job_.show_progress(messages, replies[end - 1].row() + 1);
    });
  }

  const BatchOptions& options_;
  std::vector<FileChannel> channels_;
  BatchJob job_;
  std::deque<host::Pipeline> pipelines_;
  bool rows_stand_alone_ = true;
  bool some_keep_all_ = false;
  bool some_keep_newest_ = false;
  std::vector<Index> newest_;              ///< Empty unless the channels differ in what they keep
  std::vector<bool> is_newest_;            ///< Empty if `newest_` is
  int unread_dim_ = 0;                     ///< The largest d that headers promise, when streaming
  std::optional<host::TableStyle> style_;  ///< Once the header is written
  Printers printers_{options_.runtime.threads};
};

ExitCode gradients(BatchOptions& options, const std::string& config) {
  if (config.empty()) {
    if (!options.has("cost") && !options.has("expr"))
      throw std::invalid_argument("one of --cost, --expr and --config is required");
    return GradientsRun(options, {{options}}, {}).run();
  }
  // These say how to read the messages and where to compute. The file has the rest.
  const std::set<std::string_view> beside_a_file{
      "keep",    "names",   "at",        "rename",  "zero_is_unmeasured",
      "degrees", "radians", "time_unit", "max_gap", "precision",
      "backend", "device",  "threads"};
  for (const std::string& name : options.given) {
    if (!beside_a_file.contains(name)) throw std::invalid_argument("--config excludes " + flag_of(name));
  }
  std::vector<FileChannel> channels = channels_in(config, options);
  return GradientsRun(options, std::move(channels), config).run();
}

}  // namespace

Command gradients_command() {
  const auto options = std::make_shared<BatchOptions>(host::kForGradients);
  const auto config = std::make_shared<std::string>();
  return {.name = "gradients",
          .summary = "A cost and its gradients for each message",
          .examples =
              {"fusegrad gradients messages.csv --cost nll --target survey.csv",
               "fusegrad gradients messages.csv --expr 'softplus(m[0] - ceiling) + 0.1*kl' --set ceiling=2"},
          .reference = costs_help() + '\n' + rules_help(),
          .flags = flags_of(*options,
                            {{"--config", config.get(), "Answer on the channels in a node's TOML file"}}),
          .required = {"FILE"},
          .run = [=] { return gradients(*options, *config); }};
}

}  // namespace fusegrad::cli
