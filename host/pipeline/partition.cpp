#include "host/pipeline/partition.hpp"

#include <algorithm>

#include "host/arrays/array_rows.hpp"
#include "host/arrays/estimate_view.hpp"
#include "host/pipeline/admission.hpp"

namespace fusegrad::host {
namespace {

constexpr int kMixed = -1;

int kept_dim(const Job& job, const MessageBatch& messages, Index row) {
  return job.sensors.kept_dim(static_cast<int>(messages.mean[row].size()));
}

Status admit_to_group(const Preprocessor& preprocessor, const MessageBatch& messages, Index row,
                      Target target, int max_dim) {
  const int dim = kept_dim(preprocessor.job(), messages, row);
  const Status own = preprocessor.admit(messages, row);
  const bool fits = Target{target.estimate}.fit(preprocessor.space().common_dim(dim)) == Status::ok;
  if (own != Status::malformed && !fits) return Status::dimension_mismatch;
  if (own != Status::ok) return own;
  if (dim > max_dim) return Status::dimension_mismatch;
  return preprocessor.job().is_live && is_absurd(messages[row], preprocessor.job()) ? Status::not_finite
                                                                                    : Status::ok;
}

/// Gives a mixed group the dimension of most of its members, if there is one. Otherwise one neighbour that
/// came first would have all the others rejected.
void choose_majorities(const Job& job, const MessageBatch& messages, const GroupBatch& groups,
                       std::span<const std::size_t> members, std::vector<int>& dims) {
  std::map<Index, std::size_t> sizes;
  std::map<std::pair<Index, int>, std::size_t> votes;
  for (const std::size_t member : members) {
    ++sizes[groups.group[member]];
    ++votes[{groups.group[member], kept_dim(job, messages, groups.rows[member])}];
  }
  for (const auto& [choice, count] : votes) {
    if (2 * count > sizes[choice.first]) dims[choice.first] = choice.second;
  }
}

/// Gives each group of mixed dimensions that of its first valid member, and a status to the other members.
void resolve_mixed_groups(const Runtime& runtime, const Job& job, const MessageBatch& messages,
                          ResultBatch& results, std::vector<int> dims) {
  const GroupBatch& groups = results.groups;
  std::vector<std::size_t> members;
  std::map<int, EstimateColumns> by_dim;
  for (std::size_t member = 0; member < groups.rows.size(); ++member) {
    if (results.of_members[member].status != Status::ok || dims[groups.group[member]] != kMixed) continue;
    members.push_back(member);
    const Index row = groups.rows[member];
    by_dim[kept_dim(job, messages, row)].append(view_of(messages, row), job.sensors.axes);
  }
  if (job.is_live) choose_majorities(job, messages, groups, members, dims);
  const Fusion first_rule = job.within ? Fusion(*job.within) : fusion_of(job).value_or(Rule::information);
  std::map<int, std::vector<Status>> faults;
  for (const auto& [dim, estimates] : by_dim) {
    faults[dim] = screen(runtime, estimates, dim, first_rule.info().inverts_members, job.sensors.min_variance,
                         job.precision);
    std::ranges::reverse(faults[dim]);
  }
  for (const std::size_t member : members) {
    const int dim = kept_dim(job, messages, groups.rows[member]);
    const Status fault = faults[dim].back();
    faults[dim].pop_back();
    int& of_group = dims[groups.group[member]];
    if (of_group == kMixed && fault == Status::ok) of_group = dim;
    if (of_group != dim)
      results.of_members[member].status = of_group == kMixed ? fault : Status::dimension_mismatch;
  }
  // The engine finds the faults among those of the right dimension, as it does in any other group.
  for (const std::size_t member : members) {
    if (kept_dim(job, messages, groups.rows[member]) == dims[groups.group[member]])
      results.of_members[member].status = Status::ok;
  }
}

void admit_groups(const Runtime& runtime, const Preprocessor& preprocessor, const MessageBatch& messages,
                  ResultBatch& results) {
  const Job& job = preprocessor.job();
  const GroupBatch& groups = results.groups;
  const int max_dim = fusion_of(job).value_or(Rule::information).max_dim();
  std::vector<int> dims(groups.size());
  for (std::size_t member = 0; member < groups.rows.size(); ++member) {
    const Index group = groups.group[member];
    const Index row = groups.rows[member];
    const Target target = groups.targets.empty() ? Target() : groups.targets[group];
    Status& status = results.of_members[member].status;
    if (status == Status::ok) status = admit_to_group(preprocessor, messages, row, target, max_dim);
    const int dim = kept_dim(job, messages, row);
    if (status == Status::ok) dims[group] = dims[group] == 0 || dims[group] == dim ? dim : kMixed;
  }
  if (std::ranges::count(dims, kMixed) > 0)
    resolve_mixed_groups(runtime, job, messages, results, std::move(dims));
}

}  // namespace

void partition(const Runtime& runtime, const Preprocessor& preprocessor, const MessageBatch& messages,
               ResultBatch& results, Slices& slices) {
  const GroupBatch& groups = results.groups;
  const bool has_groups = !groups.group.empty();
  if (has_groups) admit_groups(runtime, preprocessor, messages, results);
  for (auto& [dim, slice] : slices) {
    for (std::vector<Index>* list : {&slice.members, &slice.rows, &slice.group, &slice.groups}) list->clear();
    slice.times.clear();
  }
  std::vector<Index> position(has_groups ? groups.size() : 0, -1);
  auto latest = slices.end();
  for (Index member = 0; member < std::ssize(groups.rows); ++member) {
    const Index row = groups.rows[member];
    ResultBatch::Place& place = results.of_members[member];
    if (!has_groups && place.status == Status::ok) place.status = preprocessor.admit(messages, row);
    if (place.status != Status::ok) continue;
    const int dim = kept_dim(preprocessor.job(), messages, row);
    const bool is_first = latest == slices.end();
    if (is_first || latest->first != dim) latest = slices.try_emplace(dim).first;
    Slice& slice = latest->second;
    if (is_first) reserve_columns(groups.rows.size(), slice.members, slice.rows, slice.group);
    place.row = static_cast<Index>(slice.rows.size());
    slice.members.push_back(member);
    slice.rows.push_back(row);
    if (!has_groups) continue;
    const Index group = groups.group[member];
    if (position[group] < 0) {
      position[group] = static_cast<Index>(slice.groups.size());
      slice.groups.push_back(group);
      if (!groups.times.empty()) slice.times.push_back(groups.times[group]);
    }
    slice.group.push_back(position[group]);
  }
  std::erase_if(slices, [](const auto& entry) { return entry.second.rows.empty(); });
}

}  // namespace fusegrad::host
