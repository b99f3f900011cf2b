/// The one way from messages to results, behind the command, the node, tables and Dask:
///
///     MessageBatch → groups → association → slices by dimension → targets → Plan → ResultBatch
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fusegrad/plan.hpp"
#include "host/pipeline/cost_calls.hpp"
#include "host/pipeline/partition.hpp"

namespace fusegrad::host {

/// Runs one job on any number of batches. Only one thread at a time may use it.
class Pipeline {
 public:
  /// Throws `std::invalid_argument` for settings that do not fit each other.
  explicit Pipeline(Job job);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  [[nodiscard]] const Job& job() const { return job_; }
  [[nodiscard]] Preprocessor& preprocessor() { return preprocessor_; }
  [[nodiscard]] bool has_groups() const { return fusion_ || job_.tracks() || job_.task == Task::associate; }
  /// Whether a message's result depends on no other message.
  [[nodiscard]] bool can_stream() const { return !has_groups() && job_.associate == 0; }

  /// The names of the results' axes, or none if they are numbered. Gradients have the messages' kept axes.
  [[nodiscard]] const std::vector<std::string>& result_names() const;
  /// The d of the results of a message whose d is `Job::dim`.
  [[nodiscard]] int result_dim() const { return result_dim_; }

  /// Whether the job is a track that lacks its process noise, and so takes it from the messages of each run.
  [[nodiscard]] bool learns_process_noise() const;
  /// The process noise that the latest run learnt. It is empty before the first.
  [[nodiscard]] const std::vector<double>& learnt_process_noise() const { return learnt_process_noise_; }
  void learn_process_noise(const Runtime& runtime, const MessageBatch& messages, std::span<const Index> rows);

  /// Runs the job on these rows, which have been selected already unless `every` replays them. `visit` gets
  /// the results in one or more parts, so that memory stays small. A row that a replay never uses is in the
  /// last part, as `superseded` unless it has a fault of its own.
  void for_each_part(const Runtime& runtime, const MessageBatch& messages, std::span<const Index> rows,
                     const std::function<void(const ResultBatch&)>& visit);

  /// Makes these rows the members of `groups`, and groups them by the job's key.
  void group(const MessageBatch& messages, std::span<const Index> rows, GroupBatch& groups) const;

  /// Runs the job on `results.groups`. Under association those are scenes, and the groups that are found in
  /// them take their place. Costs are ready only once `calls` has run.
  void run(const Runtime& runtime, const MessageBatch& messages, ResultBatch& results, CostCalls& calls);

  /// After a `run` that fused: gives each member the gradient of a loss, whose gradient at each group's
  /// estimate is given. An empty gradient counts as 0.
  void pull_back(const Runtime& runtime, ResultBatch& results,
                 const std::function<EstimateView(Index group)>& gradient_at);

 private:
  [[nodiscard]] Plan plan_of(const char* name, std::optional<Cost> cost, std::optional<Fusion> fusion) const;
  void make_plans();
  void check_shapes();
  void gather(const MessageBatch& messages, const GroupBatch& groups, int dim, Slice& slice);
  void look_up_targets(const MessageBatch& messages, GroupBatch& groups) const;
  void align_times(const MessageBatch& messages, GroupBatch& groups);
  void fuse(const Runtime& runtime, int dim, const Slice& slice, ResultBatch& results) const;
  void add_agreements(const Runtime& runtime, const Slice& slice, Results fused, ResultBatch& results) const;
  void give_degrees(ResultBatch& results) const;
  void add_costs(int dim, Slice& slice, ResultBatch& results, CostCalls& calls) const;
  void add_estimates(const Runtime& runtime, const MessageBatch& messages, const Slice& slice,
                     ResultBatch& results);

  const Job job_;
  const std::optional<Fusion> fusion_ = fusion_of(job_);
  Preprocessor preprocessor_{job_};
  std::optional<Plan> plan_;         ///< The cost, the track or the conversion
  std::optional<Plan> fusion_plan_;  ///< With a rule
  std::optional<Plan> agreement_plan_;
  std::size_t planned_models_ = 0;
  int result_dim_ = 0;
  std::vector<double> learnt_process_noise_;
  Slices slices_;
  /// The visitor of `for_each_part`, which alone may run a track under `every`
  const std::function<void(const ResultBatch&)>* visit_part_ = nullptr;
};

}  // namespace fusegrad::host
