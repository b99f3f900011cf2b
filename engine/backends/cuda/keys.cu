#include <cstdint>

#include <thrust/binary_search.h>
#include <thrust/copy.h>
#include <thrust/functional.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/reduce.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/tabulate.h>
#include <thrust/unique.h>

#include "engine/backends/cuda/keys.hpp"
#include "thrust.cuh"

namespace fusegrad::engine::cuda {
namespace {

struct KeyOf {
  NewestJob job;
  __host__ __device__ std::uint64_t operator()(Index message) const { return job.key(message); }
};

struct Newer {
  NewestJob job;
  __host__ __device__ Index operator()(Index a, Index b) const { return job.supersedes(a, b) ? a : b; }
};

}  // namespace

Index select_newest(const Device& device, const NewestJob& job, Workspace& workspace) {
  auto* keys = workspace.scratch<std::uint64_t>(job.count);
  auto* distinct_keys = workspace.scratch<std::uint64_t>(job.count);
  auto* messages = workspace.scratch<Index>(job.count);
  auto* first_seen = workspace.scratch<Index>(job.count);
  Index count = 0;
  device.with_thrust(*workspace.queue(), [&](const auto& policy) {
    std::uint64_t* keys_end = keys + job.count;
    thrust::tabulate(policy, keys, keys_end, KeyOf{job});
    thrust::sequence(policy, messages, messages + job.count);
    thrust::stable_sort_by_key(policy, keys, keys_end, messages);
    thrust::reduce_by_key(policy, keys, keys_end, messages, distinct_keys, job.kept,
                          thrust::equal_to<std::uint64_t>(), Newer{job});
    Index* first_seen_end =
        thrust::unique_by_key_copy(policy, keys, keys_end, messages, distinct_keys, first_seen).second;
    thrust::stable_sort_by_key(policy, first_seen, first_seen_end, job.kept);
    count = static_cast<Index>(first_seen_end - first_seen);
  });
  workspace.queue()->wait();
  return count;
}

Groups sort_by_group(const Device& device, const Grouping& grouping, Workspace& workspace) {
  const Index* group_of = grouping.group.data();
  const auto members = static_cast<Index>(grouping.group.size());
  const Index count = grouping.count;
  auto* copy = workspace.scratch<Index>(grouping.sorted ? 0 : members);
  auto* order = workspace.scratch<Index>(grouping.sorted ? 0 : members);
  auto* offsets = workspace.scratch<Index>(count + 1);
  device.with_thrust(*workspace.queue(), [=](const auto& policy) {
    if (order != nullptr) {
      thrust::sequence(policy, order, order + members);
      thrust::copy_n(policy, group_of, members, copy);
      thrust::stable_sort_by_key(policy, copy, copy + members, order);
    }
    const Index* sorted = order != nullptr ? copy : group_of;
    const thrust::counting_iterator<Index> ids(0);
    thrust::lower_bound(policy, sorted, sorted + members, ids, ids + count + 1, offsets);
  });
  return {count, members, group_of, order, offsets, grouping.largest};
}

}  // namespace fusegrad::engine::cuda
