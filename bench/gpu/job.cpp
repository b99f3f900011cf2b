#include "bench/gpu/job.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>

#include "bench/common.hpp"
#include "engine/memory/workspace.hpp"
#include "tests/support/examples.hpp"

namespace fusegrad::bench {
namespace {

constexpr int kGroupSize = 8;

std::size_t size_of(VarType type) {
  if (type == VarType::status) return sizeof(Status);
  return type == VarType::f64 ? sizeof(double) : sizeof(Index);
}

/// Drawing covariances is slow, so a small example is repeated.
test::Example example_of(const Job& job, int dim, std::size_t bytes) {
  const int items = dim > 32 ? kGroupSize : 8 * kGroupSize;
  test::Example example(job.operation, {.d = dim, .k = dim, .items = items, .others = items / kGroupSize}, 1);
  const bool has_pairs = job.operation.name == "pairwise";
  const std::size_t copies = bytes / (sizeof(double) * items * dim * (dim + 1)) + 1;
  std::erase_if(example.inputs, [&](const auto& input) {
    return (input.first.starts_with("grad_") && (job.operation.cost || job.wrt.empty())) ||
           (input.first.starts_with("target_") && job.name == "through");
  });
  for (auto& [name, values] : example.inputs) {
    if (has_pairs && name.starts_with("target_")) continue;
    const std::vector<double> once = values;
    for (std::size_t copy = 1; copy < copies; ++copy) values.insert(values.end(), once.begin(), once.end());
    example.shapes[name].front() *= copies;
    if (name == "group") std::ranges::copy(consecutive_groups(values.size(), kGroupSize), values.begin());
    for (std::size_t row = 0; name == "sender" && row < values.size(); ++row)
      values[row] = static_cast<double>(row % 2);
  }
  if (example.inputs.contains("group")) {
    example.operation.groups = static_cast<Index>(copies * items / kGroupSize);
    example.operation.sorted = true;
  }
  return example;
}

}  // namespace

std::vector<Job> headline_jobs() {
  return {{"kl", {"cost", Cost("kl")}},
          {"information", {.name = "fuse", .fusion = Rule::information}, {}},
          {"through", {"through", Cost("nll"), Rule::information}},
          {"wasserstein", {"cost", Cost("wasserstein")}}};
}

std::vector<Job> other_jobs() {
  std::vector<Job> jobs{
      {"fuse under a gate", {.name = "fuse", .fusion = Rule::information, .sensors = {.gate = 0.999}}, {}}};
  for (const auto& [name, operation] : test::every_operation()) {
    const bool is_wanted = !operation.cost || name == "cost of matrices" || name == "pairwise of kl" ||
                           name.ends_with("of disagreement");
    if (is_wanted) jobs.push_back({name, operation});
  }
  return jobs;
}

Call::Call(const Job& job, int dim, std::size_t bytes, const engine::Gpu& gpu, Memory place)
    : queue_(gpu.queue()), place_(place) {
  const test::Example example = example_of(job, dim, bytes);
  const Results inputs = example.typed(Precision::f64);
  operation_ = example.operation;
  count = example.shapes.at("mean").front();
  arrays_ = example.views_of(inputs);
  const auto results = results_of(operation_, arrays_, job.wrt);
  for (auto& [name, array] : arrays_) {
    const std::size_t size = array.size * size_of(array.type);
    void* copy = allocate(size);
    place == Memory::device ? queue_->upload(copy, array.data, size)
                            : void(std::memcpy(copy, array.data, size));
    array.data = copy;
    array.writable = false;
    bytes_in += static_cast<double>(size);
  }
  queue_->wait();
  for (const auto& [name, meta] : results) {
    ArrayView& array = arrays_[name];
    array.size = std::reduce(meta.shape.begin(), meta.shape.end(), std::size_t{1}, std::multiplies());
    array.type = meta.precision;
    array.data = allocate(array.size * size_of(array.type));
    array.writable = true;
    bytes_out += static_cast<double>(array.size * size_of(array.type));
  }
}

void Call::run(const Runtime& runtime) const {
  (place_ == Memory::device ? runtime.on({queue_->stream()}) : runtime).apply_into(operation_, arrays_);
  queue_->wait();
}

double Call::checksum() const {
  double total = 0;
  for (const auto& [name, array] : arrays_) {
    if (!array.writable || array.type != VarType::f64) continue;
    std::vector<double> values(array.size);
    const std::size_t size = array.size * sizeof(double);
    place_ == Memory::device ? queue_->download(values.data(), array.data, size)
                             : void(std::memcpy(values.data(), array.data, size));
    queue_->wait();
    for (const double value : values) total += std::isfinite(value) ? std::abs(value) : 0;
  }
  return total;
}

void* Call::allocate(std::size_t bytes) {
  if (place_ == Memory::pageable) return owned_.emplace_back(engine::allocate_on_host(bytes)).get();
  return place_ == Memory::device ? queue_->allocate(bytes) : queue_->allocate_pinned(bytes);
}

}  // namespace fusegrad::bench
