#include "host/cli/gradients_run.hpp"

#include <algorithm>
#include <memory>
#include <set>
#include <utility>

#include "host/batch/gradient_batches.hpp"
#include "host/batch/group_batches.hpp"
#include "host/io/input_error.hpp"

namespace fusegrad::cli {
namespace {

constexpr std::size_t kNotAsked = -1;

void add_cause(std::string& causes, const std::string& cause) {
  causes.append(causes.empty() ? "" : "; ").append(cause);
}

Estimate standard_normal(std::size_t dim) {
  Estimate sound{.mean = std::vector<double>(dim), .cov = std::vector<double>(dim * dim)};
  for (std::size_t axis = 0; axis < dim; ++axis) sound.cov[axis * dim + axis] = 1;
  return sound;
}

}  // namespace

GradientsRun::GradientsRun(BatchJob& job, const MathsOptions& options, std::vector<Question> questions,
                           std::function<void(Question&)> complete)
    : job_(job),
      options_(options),
      questions_(std::move(questions)),
      complete_(std::move(complete)),
      has_groups_(std::ranges::any_of(
          questions_, [](const Question& question) { return question.through.has_value(); })) {}

ExitCode GradientsRun::run() {
  const Messages::Observer stream = [&](Messages& so_far) {
    if (!style_ && so_far.names().empty())
      unread_dim_ = host::largest_stated_dim(options_.files, job_.terms().reading());
    answer(so_far);
  };
  const bool streams = options_.keep == host::Keep::all && !has_groups_ && !options_.associate;
  Messages messages = job_.read(streams ? stream : nullptr);
  answer(messages);
  return job_.finish(messages, "answered");
}

void GradientsRun::answer(Messages& messages) {
  for (Question& question : questions_) {
    if (style_) break;
    if (complete_) complete_(question);
    job_.check_dimension(messages, question.sensors, question.through, question.cost, unread_dim_);
  }
  if (has_groups_) {
    for_each_meeting(job_, messages, &Messages::Row::object, [&](const Meeting& meeting) {
      match_targets(questions_.front(), messages, meeting);
      answer(messages, meeting);
    });
    return;
  }
  if (!questions_.empty()) match_targets(questions_.front(), messages, {messages.rows()});
  std::size_t done = 0;
  do {
    const Rows rows = messages.slice_from(done);
    answer(messages, {rows});
    done += rows.size();
  } while (done < messages.rows().size());
}

void GradientsRun::answer(Messages& messages, const Meeting& meeting) {
  const Rows rows = meeting.rows;
  std::vector<Results> results;
  results.reserve(questions_.size());
  for (const Question& question : questions_) {
    results.push_back(question.through ? evaluate_groups(question, *question.through, messages, meeting)
                                       : evaluate_rows(question, messages, rows));
  }
  set_aside_faults(messages, rows, results);
  if (!style_) {
    style_ = choose_style(messages, rows, results);
    host::GradientWriter(job_.output().sink(), *style_).write_header();
  }
  check_room(*style_, messages, rows, results);
  write(*style_, messages, meeting, results);
}

void GradientsRun::match_targets(const Question& question, const Messages& messages, const Meeting& meeting) {
  if (!question.unlabelled) return;
  std::vector<host::Target> targets;
  if (question.through) {
    targets = question.unlabelled->of_groups(
        messages, meeting, fused(job_, messages, meeting, *question.through, options_.precision));
  } else {
    targets = question.unlabelled->of_rows(messages);
  }
  matched_.clear();
  for (std::size_t i = 0; i < meeting.rows.size(); ++i)
    matched_[&meeting.rows[i]] = targets[question.through ? meeting.group[i] : i];
}

host::Target GradientsRun::target_of(const Question& question, const Messages& messages,
                                     const Messages::Row& row) const {
  if (question.unlabelled) return matched_.at(&row);
  return question.through
             ? host::target_in(question.targets.get(), messages.object(row))
             : host::target_in(question.targets.get(), messages.sender(row), messages.object(row));
}

GradientsRun::Results GradientsRun::evaluate_rows(const Question& question, const Messages& messages,
                                                  Rows rows) const {
  auto batches = std::make_shared<host::GradientBatches>(job_.terms().steps());
  std::vector<std::size_t> numbers;
  numbers.reserve(rows.size());
  for (const auto& row : rows) {
    numbers.push_back(question.asks(messages.sender(row))
                          ? batches->add(question.cost, question.sensors, row.estimate(),
                                         target_of(question, messages, row),
                                         job_.terms().circumstances(messages, row))
                          : kNotAsked);
  }
  batches->run(job_.runtime(), options_.precision, job_.terms().at());
  return [batches, numbers = std::move(numbers)](std::size_t row) {
    return numbers[row] != kNotAsked ? (*batches)[numbers[row]] : host::GradientView{Status::unknown_sender};
  };
}

GradientsRun::Results GradientsRun::evaluate_groups(const Question& question, const Fusion& fusion,
                                                    const Messages& messages, const Meeting& meeting) const {
  const Rows rows = meeting.rows;
  auto batches = std::make_shared<host::GroupBatches>(fusion, question.sensors, options_.precision,
                                                      options_.within, job_.terms().steps());
  std::vector<std::size_t> numbers(rows.size(), kNotAsked);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (!question.joins(messages.sender(rows[i]))) continue;
    const Estimate* target =
        question.cost.info().of_group ? nullptr : target_of(question, messages, rows[i]).estimate;
    const std::size_t number = batches->add(meeting.group[i], rows[i].estimate(), target,
                                            job_.terms().circumstances(messages, rows[i]));
    if (question.asks(messages.sender(rows[i]))) numbers[i] = number;
  }
  batches->set_times(meeting.times);
  batches->evaluate(job_.runtime(), question.cost,
                    [&](Index group) { return target_of(question, messages, *meeting.first[group]); });
  job_.test_agreement(*batches);
  return [batches, numbers = std::move(numbers)](std::size_t row) {
    return numbers[row] != kNotAsked ? batches->member_gradient(numbers[row])
                                     : host::GradientView{Status::unknown_sender};
  };
}

/// Sets aside, once, each row that lacks a result. A sound message also gets its target's fault, which would
/// send its reader to the wrong file; so each target is tried again with a sound estimate.
void GradientsRun::set_aside_faults(Messages& messages, Rows rows, std::span<const Results> results) const {
  struct Fault {
    const Messages::Row& row;
    Status status;
    std::string cause;
    std::size_t retry = kNotAsked;
  };
  std::vector<Fault> faults;
  host::GradientBatches retries;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const auto is_asked = [i](const Results& of) { return of(i).status != Status::unknown_sender; };
    const auto failed = std::ranges::find_if(
        results, [&](const Results& of) { return of(i).status != Status::ok && is_asked(of); });
    if (failed == results.end()) {
      if (std::ranges::none_of(results, is_asked)) job_.set_aside(messages, rows[i], Status::unknown_sender);
      continue;
    }
    const Question& question = questions_[failed - results.begin()];
    Fault& fault = faults.emplace_back(
        rows[i], (*failed)(i).status, results.size() > 1 ? "on channel '" + question.channel.name + "'" : "");
    const host::Target target = target_of(question, messages, rows[i]);
    if (fault.status == Status::no_target)
      add_cause(fault.cause, question.unlabelled
                                 ? "it matches no target that is free"
                                 : "the target file has none for object '" + messages.object(rows[i]) + "'");
    // These two are no fault of the target's numbers, and its d may be far above the message's. An expression
    // may fail on any estimate.
    const bool blameless = fault.status == Status::malformed || fault.status == Status::dimension_mismatch;
    if (target.estimate == nullptr || question.cost.info().of_group || blameless) continue;
    fault.retry = retries.add(question.cost.is_expression() ? Cost("trace") : question.cost, {},
                              host::view_of(standard_normal(target.estimate->mean.size())), target);
  }
  retries.run(job_.runtime(), options_.precision);
  for (auto& [row, status, cause, retry] : faults) {
    if (retry != kNotAsked && retries[retry].status == status)
      add_cause(cause, "see object '" + messages.object(row) + "' in the target file");
    job_.set_aside(messages, row, status, cause);
  }
}

/// The largest d among the first results and whatever may follow them.
int GradientsRun::columns_dim(const Messages& messages, Rows first_rows,
                              std::span<const Results> results) const {
  int dim = unread_dim_;
  for (const auto& row : messages.rows().subspan(has_groups_ ? messages.rows().size() : first_rows.size()))
    dim = std::max<int>(dim, row.dim);
  for (std::size_t i = 0; i < first_rows.size(); ++i) {
    if (std::ranges::any_of(results, [i](const Results& of) { return of(i).status == Status::ok; }))
      dim = std::max<int>(dim, first_rows[i].dim);
  }
  int widest = 0;
  for (const Question& question : questions_)
    widest = std::max(widest, question.sensors.kept_dim(dim > 0 ? dim : messages.first_dim()));
  return widest;
}

host::TableStyle GradientsRun::choose_style(const Messages& messages, Rows first_rows,
                                            std::span<const Results> results) const {
  const host::Steps& steps = job_.terms().all_steps();
  std::set<std::vector<std::string>> names;
  for (const Question& question : questions_) names.insert(steps.kept_names(question.sensors));
  host::TableStyle style = BatchJob::style(options_, messages, columns_dim(messages, first_rows, results),
                                           names.size() == 1 ? *names.begin() : std::vector<std::string>());
  style.has_time = options_.steps.every.has_value();
  style.has_grad_time = steps.uses_time();
  return style;
}

void GradientsRun::check_room(const host::TableStyle& style, const Messages& messages, Rows rows,
                              std::span<const Results> results) {
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const auto fits = [&](const Results& of) {
      return of(i).status != Status::ok || style.has_room_for(static_cast<int>(of(i).grad_mean.size()));
    };
    if (style.has_room_for(rows[i].dim) || std::ranges::all_of(results, fits)) continue;
    throw host::InputError(messages.paths()[rows[i].file], rows[i].line,
                           fmt::format("d rises to {} here, but the CSV header is written already; use "
                                       "--format jsonl, or put the largest d first",
                                       rows[i].dim));
  }
}

void GradientsRun::write(const host::TableStyle& style, const Messages& messages, const Meeting& meeting,
                         std::span<const Results> results) const {
  const Rows rows = meeting.rows;
  const auto print = [&](std::size_t begin, std::size_t end, const host::TextSink& sink) {
    host::GradientWriter table(sink, style);
    for (std::size_t i = begin; i < end; ++i) {
      const Messages::Row& row = rows[i];
      for (std::size_t k = 0; k < results.size(); ++k) {
        const host::GradientView result = results[k](i);
        if (result.status != Status::ok) continue;
        table.write({messages.sender(row), messages.object(row), row.counter, row.epoch,
                     style.has_time ? meeting.times[meeting.group[i]] : 0},
                    questions_[k].channel, result);
      }
    }
  };
  printers_.print(rows.size(), style.columns_dim, print, [&](std::size_t end, std::string_view text) {
    job_.output().write(text);
    if (!style.has_time) job_.show_progress(messages, &rows[end - 1] - messages.rows().data());
  });
}

}  // namespace fusegrad::cli
