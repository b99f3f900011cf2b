#include "bench/gpu/job.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <random>
#include <span>
#include <variant>

#include "engine/memory/workspace.hpp"
#include "tests/support/examples.hpp"

namespace fusegrad::bench {
namespace {

/// Drawing covariances is slow, so the rows of a small example are repeated.
constexpr int kExampleRows = 8;

std::size_t size_of(VarType type) {
  if (type == VarType::status) return sizeof(Status);
  return type == VarType::f64 ? sizeof(double) : sizeof(Index);
}

/// Returns the consecutive groups of `count` members, and tells the operation about them.
std::vector<Index> groups_of(const Job& job, std::size_t count, Operation& operation) {
  std::vector<Index> group;
  group.reserve(count);
  std::mt19937 random(count);
  for (operation.groups = 0; group.size() < count; ++operation.groups) {
    const std::size_t size = job.is_ragged ? 1 + random() % (2 * job.group_size - 1) : job.group_size;
    group.resize(std::min(group.size() + size, count), operation.groups);
  }
  operation.sorted = true;
  operation.largest_group = job.states_largest_group ? (job.is_ragged ? 2 : 1) * job.group_size : 0;
  return group;
}

/// Repeats an array's rows until there are so many.
template <class Value>
void fill_rows(std::vector<Value>& values, std::vector<std::size_t>& shape, std::size_t rows) {
  const std::size_t given = values.size();
  values.resize(given / shape.front() * rows);
  for (std::size_t done = given; done < values.size(); done *= 2)
    std::copy_n(values.data(), std::min(done, values.size() - done), values.data() + done);
  shape.front() = rows;
}

}  // namespace

std::vector<Job> headline_jobs() {
  return {{"through", {"through", Cost("nll"), Rule::information}},
          {"kl", {"cost", Cost("kl")}},
          {"information", {.name = "fuse", .fusion = Rule::information}, {}},
          {"wasserstein", {"cost", Cost("wasserstein")}}};
}

std::vector<Job> variant_jobs() {
  const Operation through = headline_jobs().front().operation;
  Operation with_an_angle = through;
  with_an_angle.sensors.angles = {1};
  return {{.name = "through, ragged", .operation = through, .is_ragged = true},
          {.name = "through, sizes not stated", .operation = through, .states_largest_group = false},
          {.name = "through, float32", .operation = through, .precision = Precision::f32},
          {.name = "through, with an angle", .operation = with_an_angle},
          {.name = "kl, float32", .operation = {"cost", Cost("kl")}, .precision = Precision::f32},
          {.name = "tracks of 30", .operation = test::every_operation().at("track"), .group_size = 30},
          {.name = "pairwise, many targets", .operation = {"pairwise", Cost("kl")}, .targets = 1024}};
}

std::vector<Job> other_jobs() {
  std::vector<Job> jobs{
      {"fuse under a gate", {.name = "fuse", .fusion = Rule::information, .sensors = {.gate = 0.999}}, {}},
      {"kl, with its targets' gradients",
       {"cost", Cost("kl")},
       {"mean", "cov", "target_mean", "target_cov"}}};
  for (const auto& [name, operation] : test::every_operation()) {
    const bool is_wanted = !operation.cost || name == "cost of matrices" || name == "pairwise of kl" ||
                           name.ends_with("of disagreement");
    if (is_wanted) jobs.push_back({name, operation});
  }
  return jobs;
}

Inputs::Inputs(const Job& job, int dim, std::size_t bytes) : wrt(job.wrt) {
  constexpr int kOthers = 3;  // Unlike the number of items, which tells the two kinds of rows apart
  test::Example example(job.operation, {.d = dim, .k = dim, .items = kExampleRows, .others = kOthers}, 1);
  const bool has_pairs = job.operation.name == "pairwise";
  const bool has_own_loss = job.operation.cost || job.wrt.empty() || job.name.starts_with("tracks");
  std::erase_if(example.inputs, [&](const auto& input) {
    return (input.first.starts_with("grad_") && has_own_loss) ||
           (input.first.starts_with("target_") && job.operation.name == "through");
  });
  operation = example.operation;
  values = example.typed(job.precision);

  const std::size_t estimates = bytes / (sizeof(double) * dim * (dim + 1)) + 1;
  const std::size_t items =
      (estimates / (has_pairs ? job.targets : 1) + kExampleRows - 1) / kExampleRows * kExampleRows;
  const std::size_t rows = std::max<std::size_t>(items, kExampleRows);
  const std::vector<Index> group =
      example.inputs.contains("group") ? groups_of(job, rows, operation) : std::vector<Index>();
  const std::size_t others = has_pairs ? job.targets : operation.groups;
  for (auto& [name, array] : values.by_name) {
    std::vector<std::size_t>& shape = example.shapes.at(name);
    std::visit([&](auto& own) { fill_rows(own, shape, shape.front() == kExampleRows ? rows : others); },
               array);
  }
  if (!group.empty()) values.by_name["group"] = group;
  if (example.inputs.contains("sender")) {
    for (Index row = 0; Index & sender : std::get<std::vector<Index>>(values.by_name["sender"]))
      sender = row++ % 2;
  }
  if (operation.name == "track" && example.inputs.contains("time")) {
    for (int row = 0; double& time : std::get<std::vector<double>>(values.by_name["time"]))
      time = 0.1 * (row++ % job.group_size);
  }
  views = example.views_of(values);
  count = rows * (has_pairs ? job.targets : 1);
}

Call::Call(const Inputs& inputs, const engine::Gpu& gpu, Memory place)
    : operation_(inputs.operation), queue_(gpu.queue()), place_(place), arrays_(inputs.views) {
  for (auto& [name, array] : arrays_) {
    const std::size_t size = array.size * size_of(array.type);
    bytes_in += static_cast<double>(size);
    array.writable = false;
    if (place == Memory::pageable) continue;
    void* copy = allocate(size);
    place == Memory::device ? queue_->upload(copy, array.data, size)
                            : void(std::memcpy(copy, array.data, size));
    array.data = copy;
  }
  queue_->wait();
  for (const auto& [name, meta] : results_of(operation_, inputs.views, inputs.wrt)) {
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

template <class Real>
double Call::checksum_of(const ArrayView& array) const {
  std::span values(static_cast<const Real*>(array.data), array.size);
  std::vector<Real> copy(place_ == Memory::device ? array.size : 0);
  if (!copy.empty()) {
    queue_->download(copy.data(), array.data, values.size_bytes());
    queue_->wait();
    values = copy;
  }
  return std::transform_reduce(values.begin(), values.end(), 0.0, std::plus(),
                               [](double value) { return std::isfinite(value) ? std::abs(value) : 0; });
}

double Call::checksum() const {
  double total = 0;
  for (const auto& [name, array] : arrays_) {
    if (array.writable && array.type == VarType::f64) total += checksum_of<double>(array);
    if (array.writable && array.type == VarType::f32) total += checksum_of<float>(array);
  }
  return total;
}

void* Call::allocate(std::size_t bytes) {
  if (place_ == Memory::pageable) return owned_.emplace_back(engine::allocate_on_host(bytes)).get();
  return place_ == Memory::device ? queue_->allocate(bytes) : queue_->allocate_pinned(bytes);
}

}  // namespace fusegrad::bench
