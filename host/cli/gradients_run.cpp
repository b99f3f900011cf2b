#include "host/cli/gradients_run.hpp"

#include <algorithm>
#include <memory>
#include <utility>

#include "host/batch/gradient_batches.hpp"
#include "host/batch/group_batches.hpp"
#include "host/io/input_error.hpp"

namespace fusegrad::cli {

GradientsRun::GradientsRun(BatchJob& job, const MathsOptions& options, Question question)
    : job_(job), options_(options), question_(std::move(question)) {}

ExitCode GradientsRun::run() {
  const Messages::Observer stream = [&](Messages& so_far) {
    if (so_far.rows().empty()) return;
    if (!table_) unread_dim_ = host::largest_stated_dim(options_.files);
    answer(so_far);
  };
  const bool streams = options_.keep == host::Keep::all && !question_.through;
  Messages messages = job_.read(streams ? stream : nullptr);
  answer(messages);
  return job_.finish(messages, "answered");
}

void GradientsRun::answer(Messages& messages) {
  if (!table_) job_.check_dimension(messages, question_.through, unread_dim_);
  std::size_t done = 0;
  do {
    const Rows rows = question_.through ? messages.rows() : messages.slice_from(done);
    const Results results = question_.through ? evaluate_groups(messages, rows, *question_.through)
                                              : evaluate_rows(messages, rows);
    set_aside_faults(messages, rows, results);
    if (!table_) table_.emplace(job_.output(), options_.style(columns_dim(messages, rows, results)));
    write(*table_, messages, rows, results);
    done += rows.size();
  } while (done < messages.rows().size());
}

host::Target GradientsRun::target_of(const Messages& messages, const Messages::Row& row) const {
  return question_.through ? host::target_in(question_.targets, messages.object(row))
                           : host::target_in(question_.targets, messages.sender(row), messages.object(row));
}

GradientsRun::Results GradientsRun::evaluate_rows(const Messages& messages, Rows rows) const {
  auto batches = std::make_shared<host::GradientBatches>();
  for (const auto& row : rows)
    batches->add(question_.cost, options_.sensors, row.estimate(), target_of(messages, row));
  batches->run(job_.runtime(), options_.precision);
  return [batches](std::size_t row) { return (*batches)[row]; };
}

GradientsRun::Results GradientsRun::evaluate_groups(const Messages& messages, Rows rows,
                                                    const Fusion& fusion) const {
  host::Numbering objects;
  auto batches = std::make_shared<host::GroupBatches>(fusion, options_.sensors, options_.precision);
  for (const auto& row : rows) batches->add(objects.number(messages.object(row)), row.estimate());
  batches->evaluate(job_.runtime(), question_.cost,
                    [&](Index group) { return host::target_in(question_.targets, objects[group]); });
  return [batches](std::size_t row) { return batches->member_gradient(row); };
}

/// Sets aside the rows that have no result. A sound message also gets its target's fault, which would send
/// its reader to the wrong file; so each target is tried again with a sound estimate.
void GradientsRun::set_aside_faults(Messages& messages, Rows rows, const Results& results) const {
  std::vector<std::pair<std::size_t, std::size_t>> suspects;
  host::GradientBatches retries;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const Status status = results(i).status;
    if (status == Status::ok) continue;
    const host::Target target = target_of(messages, rows[i]);
    // These two are no fault of the target's numbers, and its d may be far above the message's.
    const bool blameless = status == Status::malformed || status == Status::dimension_mismatch;
    if (target.estimate == nullptr || question_.cost.info().of_group || blameless) {
      job_.set_aside(messages, rows[i], status);
      continue;
    }
    const std::size_t dim = target.estimate->mean.size();
    Estimate sound{.mean = std::vector<double>(dim), .cov = std::vector<double>(dim * dim)};
    for (std::size_t axis = 0; axis < dim; ++axis) sound.cov[axis * dim + axis] = 1;
    suspects.emplace_back(i, retries.add(question_.cost, {}, host::view_of(sound), target));
  }
  retries.run(job_.runtime(), options_.precision);
  for (const auto& [i, retry] : suspects) {
    const bool targets_fault = retries[retry].status == results(i).status;
    job_.set_aside(messages, rows[i], results(i).status,
                   targets_fault ? "see object '" + messages.object(rows[i]) + "' in the target file" : "");
  }
}

/// The largest d among the first results and whatever may follow them.
int GradientsRun::columns_dim(const Messages& messages, Rows first_rows, const Results& results) const {
  int dim = unread_dim_;
  for (const auto& row : messages.rows().subspan(first_rows.size())) dim = std::max<int>(dim, row.dim);
  for (std::size_t i = 0; i < first_rows.size(); ++i) {
    if (results(i).status == Status::ok) dim = std::max<int>(dim, first_rows[i].dim);
  }
  return job_.kept_dim(dim > 0 ? dim : messages.first_dim());
}

void GradientsRun::write(host::GradientWriter& table, const Messages& messages, Rows rows,
                         const Results& results) const {
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const Messages::Row& row = rows[i];
    const host::GradientView result = results(i);
    if (result.status != Status::ok) continue;
    if (!table.has_room_for(static_cast<int>(result.grad_mean.size()))) {
      throw host::InputError(messages.paths()[row.file], row.line,
                             fmt::format("d rises to {} here, but the CSV header is written already; use "
                                         "--format jsonl, or put the largest d first",
                                         row.dim));
    }
    table.write({messages.sender(row), messages.object(row), row.counter, row.epoch}, question_.channel,
                result);
    job_.show_progress(messages, &row - messages.rows().data());
  }
}

}  // namespace fusegrad::cli
