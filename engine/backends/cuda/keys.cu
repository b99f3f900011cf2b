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

void sort_by_group(const Device& device, const Groups& groups, Workspace& workspace) {
  auto* copy = workspace.scratch<Index>(groups.sorted ? 0 : groups.member_count);
  device.with_thrust(*workspace.queue(), [=](const auto& policy) {
    thrust::sequence(policy, groups.order, groups.order + groups.member_count);
    if (!groups.sorted) {
      thrust::copy_n(policy, groups.group_of, groups.member_count, copy);
      thrust::stable_sort_by_key(policy, copy, copy + groups.member_count, groups.order);
    }
    const Index* sorted = groups.sorted ? groups.group_of : copy;
    const thrust::counting_iterator<Index> ids(0);
    thrust::lower_bound(policy, sorted, sorted + groups.member_count, ids, ids + groups.count + 1,
                        groups.offsets);
  });
}

}  // namespace fusegrad::engine::cuda
