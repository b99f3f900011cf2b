/// A job on a table of messages, through the pipeline. Its results come back as columns.
#include <algorithm>
#include <array>
#include <cmath>

#include <nanobind/stl/map.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string_view.h>

#include "host/arrays/array_rows.hpp"
#include "host/io/result_table.hpp"
#include "host/options/setup.hpp"
#include "host/pipeline/pipeline.hpp"
#include "host/python/held_arrays.hpp"
#include "host/python/tables.hpp"

namespace fusegrad::python {
namespace {

using host::Label;
using host::Task;

constexpr std::size_t kRowsInABlock = 128;

/// The rows of a table of results, over all the parts of a run. One that was set aside has NaN.
class ResultColumns {
 public:
  ResultColumns(host::Pipeline& pipeline, const host::MessageTable& messages, const host::Reading& reading)
      : pipeline_(pipeline),
        messages_(messages),
        table_(pipeline.job(), messages.has_epochs()),
        dim_(pipeline.job().task == Task::associate ? 0 : pipeline.result_dim()),
        means_(dim_ > 0 && !pipeline.job().gives_gradients() ? pipeline.result_names()
                                                             : std::vector<std::string>(),
               reading, messages.has_quaternions()),
        width_(means_.names().empty() ? dim_ : means_.names().size()),
        numbers_(width_ + dim_ * dim_),
        member_status_(messages.size()) {}

  void append(const host::ResultBatch& results) {
    const host::GroupBatch& groups = results.groups;
    std::vector<std::int64_t> faults(pipeline_.job().task == Task::fuse ? results.of_groups.size() : 0);
    for (std::size_t member = 0; const Index row : groups.rows) {
      const Status status = results.status(member++);
      if (status == Status::ok || status == Status::superseded) continue;
      member_status_[row] = status;
      if (!faults.empty()) ++faults[groups.group[member - 1]];
    }
    set_aside_.insert(set_aside_.end(), faults.begin(), faults.end());
    // Unlike the command, a track keeps the order of its input.
    const std::vector<Index> order = table_.has_group_rows() ? table_.order(messages_.batch(), results)
                                                             : host::counting(groups.rows.size());
    if (message_.empty()) reserve(table_.has_group_rows() ? order.size() : messages_.size());
    for (const Index number : order) {
      if (const host::ResultRow row = table_.row(results, number); row.result.status != Status::superseded)
        append(row);
      if (pending_.size() == kRowsInABlock) append_pending();
    }
    append_pending();
  }

  /// Gives up the arrays. As in the command, names given to numbered axes do not name the columns, unless
  /// `uses_names`.
  nb::dict to_python(const std::string& scene, bool uses_names) {
    const host::Job& job = pipeline_.job();
    nb::dict columns;
    for (const Label label : table_.labels())
      columns[std::string(name_of(label)).c_str()] = column_of(label, scene);
    if (job.task == Task::track && !job.every) columns["cost"] = to_numpy(std::move(cost_));
    const std::vector<std::string> names = means_.among(host::estimate_columns(
        job.gives_gradients() ? "grad_" : "", static_cast<int>(dim_),
        uses_names || messages_.has_named_columns() ? pipeline_.result_names() : std::vector<std::string>()));
    for (std::size_t k = 0; k < names.size(); ++k)
      columns[names[k].c_str()] = to_numpy(std::move(numbers_[k]));
    if (has_grad_time_) columns["grad_time"] = to_numpy(std::move(grad_time_));
    columns["status"] = to_numpy(std::move(status_));
    if (job.task == Task::fuse) columns["set_aside"] = to_numpy(std::move(set_aside_));

    nb::dict all = positions_of(messages_, message_);
    all["columns"] = columns;
    all["has_group_rows"] = table_.has_group_rows();
    all["member_status"] = to_numpy(std::move(member_status_));
    return all;
  }

 private:
  void reserve(std::size_t rows) {
    host::reserve_columns(rows, message_, status_, group_, count_, time_, cost_, grad_time_);
    for (std::vector<double>& column : numbers_) host::reserve_columns(rows, column);
  }

  void append(const host::ResultRow& row) {
    const host::ResultView& result = row.result;
    const bool is_ok = result.status == Status::ok;
    message_.push_back(row.message);
    status_.push_back(result.status);
    if (has_group_) group_.push_back(row.group);
    if (has_track_) group_.push_back(row.track);
    if (has_count_) count_.push_back(is_ok || pipeline_.job().task == Task::fuse ? result.count : -1);
    if (has_time_) time_.push_back(row.time);
    cost_.push_back(is_ok ? result.cost : NAN);
    if (has_grad_time_) grad_time_.push_back(is_ok ? result.time : NAN);
    const double* none = not_numbers_.data();
    const double* mean = result.estimate.mean.data();
    if (is_ok && !means_.names().empty()) {
      double* own = &pending_means_[pending_.size() * width_];
      std::ranges::copy(means_.values_of(result.estimate.mean, result.estimate.cov), own);
      mean = own;
    }
    pending_.push_back({is_ok ? mean : none, is_ok ? result.estimate.cov.data() : none});
  }

  /// Turns the pending rows into columns, while they are in the cache.
  void append_pending() {
    for (std::size_t k = 0; k < numbers_.size(); ++k) {
      const std::size_t part = k < width_ ? 0 : 1;
      std::vector<double>& column = numbers_[k];
      column.resize(message_.size());
      std::ranges::transform(pending_, column.end() - std::ssize(pending_),
                             [at = k - part * width_, part](const auto& row) { return row[part][at]; });
    }
    pending_.clear();
  }

  [[nodiscard]] bool has(Label label) const { return std::ranges::count(table_.labels(), label) > 0; }

  nb::object column_of(Label label, const std::string& scene) {
    const Cost* cost = pipeline_.job().built_in();
    switch (label) {
      case Label::channel: return nb::cast(cost != nullptr ? cost->info().name : host::kInnovation);
      case Label::track:
      case Label::group: return to_numpy(std::move(group_));
      case Label::count:
      case Label::segment: return to_numpy(std::move(count_));
      case Label::time: return to_numpy(std::move(time_));
      case Label::cost: return to_numpy(std::move(cost_));
      default: return ids_of(label, messages_, message_, scene);
    }
  }

  host::Pipeline& pipeline_;
  const host::MessageTable& messages_;
  host::ResultTable table_;
  std::size_t dim_;
  host::MeanColumns means_;
  std::size_t width_;  ///< How many columns a mean has
  const bool has_group_ = has(Label::group);
  const bool has_track_ = has(Label::track);
  const bool has_count_ = has(Label::count) || has(Label::segment);
  const bool has_time_ = has(Label::time);
  const bool has_grad_time_ = pipeline_.job().gives_gradients() && pipeline_.job().uses_time();
  const std::vector<double> not_numbers_ = std::vector<double>(width_ + dim_ * dim_, NAN);
  std::vector<double> pending_means_ = std::vector<double>(kRowsInABlock * width_);
  /// The means and covariances that `numbers_` lacks yet
  std::vector<std::array<const double*, 2>> pending_;
  std::vector<Index> message_;
  std::vector<Status> status_;
  std::vector<Index> group_;
  std::vector<Index> count_;
  std::vector<std::int64_t> set_aside_;
  std::vector<double> time_;
  std::vector<double> cost_;
  std::vector<double> grad_time_;
  std::vector<std::vector<double>> numbers_;
  std::vector<Status> member_status_;  ///< Each kept message's fault
};

/// The options of a call on a table, with the arguments that are objects.
struct TableJob {
  TableJob(std::string_view use, const nb::dict& keywords, const std::optional<Cost>& cost,
           const nb::dict& senders, const std::optional<std::shared_ptr<PoseTable>>& poses,
           std::vector<Id> pose_senders, const nb::dict& inputs)
      : options(options_of(use, keywords)) {
    if (cost) options.job.cost = *cost;
    options.steps.senders = calibrations_of(senders);
    options.steps.poses = poses.value_or(nullptr);
    options.steps.pose_senders = std::move(pose_senders);
    arrays.add<false>(inputs);
    options.job.arrays = arrays.views;
  }

  /// Calls `use(pipeline, messages, reading)` without the interpreter's lock, and then `finish()` with it.
  [[nodiscard]] nb::dict with_pipeline(nb::handle source, const Runtime& runtime, const Routes& routes,
                                       const auto& use, const auto& finish) const {
    const host::Source messages_source = source_of(source);
    host::Reading reading = host::reading_of(options);
    std::unique_ptr<host::MessageTable> messages;
    std::optional<host::Pipeline> pipeline;
    in_the_engine(runtime, routes, [&] {
      const host::Setup setup(options, &reading);
      host::ReadOptions read = setup.read_options();
      read.keeps_malformed = true;
      messages = std::make_unique<host::MessageTable>(std::vector{messages_source}, read, runtime);
      if (!is_a_part) messages->require_listed_sender();
      use(pipeline.emplace(setup.job_for(*messages)), *messages, reading);
    });
    nb::dict all = finish();
    all["header"] = messages->header();
    all["scene_column"] = host::column_name(options.scene);
    all["rejects"] = rejects_of(*messages, {messages_source});
    all["warnings"] = reading.warnings();
    all["origin"] = origin_of(reading);
    return all;
  }

  host::Options options;
  bool is_a_part = false;  ///< Whether the listed senders may all be in other parts of the table
  HeldArrays arrays{false};
};

nb::dict run(TableJob& job, nb::handle source, const Runtime& runtime, const Routes& routes,
             std::optional<double> until, bool is_a_part) {
  job.is_a_part = is_a_part;
  job.options.job.until = until;
  std::optional<ResultColumns> columns;
  std::vector<double> process_noise;
  const auto run_all = [&](host::Pipeline& pipeline, const host::MessageTable& messages,
                           const host::Reading& reading) {
    ResultColumns& own = columns.emplace(pipeline, messages, reading);
    pipeline.for_each_part(runtime, messages.batch(), host::counting(messages.size()),
                           [&](const host::ResultBatch& results) { own.append(results); });
    process_noise = pipeline.learnt_process_noise();
  };
  nb::dict found = job.with_pipeline(source, runtime, routes, run_all,
                                     [&] { return columns->to_python(job.options.scene, !is_a_part); });
  found["process_noise"] = process_noise;
  return found;
}

/// Returns the source's header, its latest corrected time, whether it has a sender that `senders` lists, and
/// whether the job would learn its process noise. A cluster needs them to split a log.
nb::dict survey(TableJob& job, nb::handle source, const Runtime& runtime, const Routes& routes) {
  job.is_a_part = true;
  double last = -INFINITY;
  bool has_listed_sender = false;
  bool learns_process_noise = false;
  const auto look = [&](host::Pipeline& pipeline, const host::MessageTable& messages,
                        const host::Reading& /*reading*/) {
    has_listed_sender = messages.has_listed_sender();
    learns_process_noise = pipeline.learns_process_noise();
    for (Index row = 0; std::cmp_less(row, messages.size()); ++row)
      last = std::fmax(last, pipeline.preprocessor().time_of(messages.batch(), row));
  };
  nb::dict found = job.with_pipeline(source, runtime, routes, look, [] { return nb::dict(); });
  found["last_time"] = last;
  found["learns_process_noise"] = learns_process_noise;
  found["has_listed_sender"] = has_listed_sender;
  return found;
}

}  // namespace

void bind_jobs(nb::module_& module) {
  nb::class_<TableJob>(module, "TableJob")
      .def(nb::init<std::string_view, const nb::dict&, const std::optional<Cost>&, const nb::dict&,
                    const std::optional<std::shared_ptr<PoseTable>>&, std::vector<Id>, const nb::dict&>())
      .def("run", &run)
      .def("survey", &survey);
}

}  // namespace fusegrad::python
