#include "bench/gpu/call.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <span>

#include "engine/memory/arena.hpp"
#include "engine/memory/variables.hpp"

namespace fusegrad::bench {
namespace {

using engine::size_of;

Size sized(const Variant& variant, int dim, std::size_t bytes) {
  constexpr std::size_t kRows = 8;
  Size size = variant.size;
  size.dim = dim;
  size.items = (bytes / (sizeof(double) * dim * (dim + 1)) / kRows + 1) * kRows;
  return size;
}

}  // namespace

std::vector<Variant> headline_jobs() {
  std::vector<Variant> some;
  for (const Job& job : std::span(jobs()).first(kHeadlineJobs)) some.push_back({job.name, &job});
  return some;
}

std::vector<Variant> variant_jobs() {
  const Job* through = &job_named("through");
  return {{"through, ragged", through, {.order = Order::ragged}},
          {"through, sizes not stated", through, {}, false},
          {"through, float32", through, {.precision = Precision::f32}},
          {"through-angle", &job_named("through-angle")},
          {"kl, float32", &job_named("kl"), {.precision = Precision::f32}},
          {"innovation, tracks of 30", &job_named("innovation"), {.group_size = 30}},
          {"pairwise, many targets", &job_named("pairwise"), {.group_size = 1024}}};
}

std::vector<Variant> other_jobs() {
  std::vector<Variant> some;
  for (const Job& job : std::span(jobs()).subspan(kHeadlineJobs)) {
    const bool is_a_cost = std::ranges::count(costs(), job.name, &CostInfo::name) > 0 && job.group_size == 0;
    if (!is_a_cost) some.push_back({job.name, &job});
  }
  return some;
}

NamedWorkload::NamedWorkload(const Variant& variant, int dim, std::size_t bytes)
    : work_(*variant.job, sized(variant, dim, bytes)), wrt_(variant.job->wrt) {
  const Size& size = work_.size();
  if (size.precision == Precision::f64) {
    named_ = std::make_unique<NamedInputs>(wide_ = work_.inputs<double>());
  } else {
    named_ = std::make_unique<NamedInputs>(narrow_ = work_.inputs<float>());
  }
  const auto group = arrays().find("group");
  if (group == arrays().end()) return;
  operation_.groups = static_cast<const Index*>(group->second.data)[group->second.size - 1] + 1;
  operation_.sorted = true;
  if (variant.states_largest_group)
    operation_.largest_group = (size.order == Order::ragged ? 2 : 1) * size.group_size;
}

Call::Call(const NamedWorkload& inputs, const engine::Gpu& gpu, Memory place)
    : operation_(inputs.operation()), queue_(gpu.queue()), place_(place), arrays_(inputs.arrays()) {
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
  for (const auto& [name, meta] : results_of(operation_, inputs.arrays(), inputs.wrt())) {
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
