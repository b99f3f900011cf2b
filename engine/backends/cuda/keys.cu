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

#include "device.cuh"
#include "engine/backends/cuda/keys.hpp"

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

Index select_newest(const NewestJob& job, Workspace& workspace) {
  auto* keys = workspace.scratch<std::uint64_t>(job.count);
  auto* distinct_keys = workspace.scratch<std::uint64_t>(job.count);
  auto* messages = workspace.scratch<Index>(job.count);
  auto* first_seen = workspace.scratch<Index>(job.count);
  return Device::with_thrust([&](const auto& policy) {
    std::uint64_t* keys_end = keys + job.count;
    thrust::tabulate(policy, keys, keys_end, KeyOf{job});
    thrust::sequence(policy, messages, messages + job.count);
    thrust::stable_sort_by_key(policy, keys, keys_end, messages);
    thrust::reduce_by_key(policy, keys, keys_end, messages, distinct_keys, job.kept,
                          thrust::equal_to<std::uint64_t>(), Newer{job});
    Index* first_seen_end =
        thrust::unique_by_key_copy(policy, keys, keys_end, messages, distinct_keys, first_seen).second;
    thrust::stable_sort_by_key(policy, first_seen, first_seen_end, job.kept);
    return static_cast<Index>(first_seen_end - first_seen);
  });
}

void sort_by_group(const Groups& groups, Workspace& workspace) {
  auto* sorted = workspace.scratch<Index>(groups.member_count);
  Device::with_thrust([&](const auto& policy) {
    Index* sorted_end = thrust::copy_n(policy, groups.group_of, groups.member_count, sorted);
    thrust::sequence(policy, groups.order, groups.order + groups.member_count);
    thrust::stable_sort_by_key(policy, sorted, sorted_end, groups.order);
    const thrust::counting_iterator<Index> ids(0);
    thrust::lower_bound(policy, sorted, sorted_end, ids, ids + groups.count + 1, groups.offsets);
  });
}

}  // namespace fusegrad::engine::cuda
