#include "host/benchmark/workload.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <stdexcept>
#include <string>
#include <tuple>
#include <utility>

#include "fusegrad/kept_plan.hpp"

namespace fusegrad::bench {
namespace {

constexpr std::size_t kUsualEntries = 1'000'000;
constexpr std::size_t kMostDrawn = 2'000'000;

void repeat_until(std::vector<double>& values, std::size_t size) {
  const std::size_t drawn = values.size();
  values.resize(size);
  for (std::size_t at = drawn; at < size; ++at) values[at] = values[at - drawn];
}

std::vector<Index> groups_of(const Size& size) {
  std::vector<Index> group;
  std::mt19937 random(size.items);
  for (Index next = 0; group.size() < size.items; ++next) {
    const std::size_t members =
        size.order == Order::ragged ? 1 + random() % (2 * size.group_size - 1) : size.group_size;
    group.resize(std::min(group.size() + members, size.items), next);
  }
  if (size.order == Order::shuffled)
    std::ranges::generate(group,
                          [&, count = group.back() + 1] { return static_cast<Index>(random() % count); });
  return group;
}

/// Each group has a clock of its own. With no groups, all share one.
std::vector<double> times_of(const std::vector<Index>& group, std::size_t count, int seed) {
  std::mt19937 random(seed);
  std::vector<double> clocks(count);
  std::vector<double> times(count);
  for (std::size_t row = 0; row < count; ++row)
    times[row] = clocks[group.empty() ? 0 : group[row]] += std::uniform_real_distribution(0.05, 0.15)(random);
  return times;
}

}  // namespace

/// A covariance is A Aᵀ + I/2.
Sample random_batch(int dim, std::size_t count, unsigned seed, double error) {
  const std::size_t d = dim;
  std::mt19937_64 random(seed);
  std::uniform_real_distribution entry(-std::sqrt(3.0 / dim), std::sqrt(3.0 / dim));
  std::normal_distribution<double> normal(0, error);
  std::vector<double> root(d * d);
  std::vector<double> draws(d);
  Sample batch{dim};
  for (std::size_t n = 0; n < std::min(count, kMostDrawn / (d * d)); ++n) {
    std::ranges::generate(root, [&] { return entry(random); });
    std::ranges::generate(draws, [&] { return normal(random); });
    for (std::size_t i = 0; i < d; ++i) {
      const double* row = &root[i * d];
      batch.mean.push_back(std::inner_product(row, row + d, draws.begin(), std::sqrt(0.5) * normal(random)));
      for (std::size_t j = 0; j < d; ++j)
        batch.cov.push_back(std::inner_product(row, row + d, &root[j * d], i == j ? 0.5 : 0));
    }
  }
  repeat_until(batch.mean, count * d);
  repeat_until(batch.cov, count * d * d);
  return batch;
}

Size size_for(const Job& job, Size size) {
  if (!job.suits(size.dim)) {
    throw std::invalid_argument("the job " + job.name + " takes d from " + std::to_string(job.least_dim) +
                                " to " + std::to_string(job.most_dim) + ", and not " +
                                std::to_string(size.dim));
  }
  const std::size_t entries = std::size_t{1} * size.dim * size.dim;
  if (size.group_size <= 0 || job.group_size == 0) size.group_size = job.group_size;
  const std::size_t unit = std::max(size.group_size, 1);
  if (size.items == 0) size.items = std::max<std::size_t>(kUsualEntries / entries / unit, 1) * unit;
  if (job.operation.name == "pairwise") size.items = (size.items + unit - 1) / unit * unit;
  if (job.group_size == 0 || job.operation.name == "pairwise") size.order = Order::equal;
  if (size.items > kMostEntries / entries) {
    throw std::invalid_argument("at d = " + std::to_string(size.dim) + " a job takes at most " +
                                std::to_string(kMostEntries / entries) + " items, and not " +
                                std::to_string(size.items));
  }
  return size;
}

struct Workload::Arrays {
  Sample own{};
  Sample other{};
  std::vector<float> narrow_own{};
  std::vector<float> narrow_other{};
  std::vector<Index> group{};
  std::vector<Index> sender{};
  std::vector<double> time{};
  Sample poses{};
};

Workload::Workload(const Job& job, const Size& size) : job_(job), size_(size_for(job, size)) {
  const int dim = size_.dim;
  Operation& operation = job_.operation;
  for (std::vector<std::string>& names = operation.names; !names.empty() && std::ssize(names) != dim;)
    std::ssize(names) > dim ? names.pop_back() : names.push_back("u" + std::to_string(names.size()));

  const bool has_pairs = operation.name == "pairwise";
  const std::size_t count = has_pairs ? size_.items / size_.group_size : size_.items;
  const double error = StateSpace(operation.names).orientation() ? size_.error / 10 : size_.error;
  Arrays all{.own = random_batch(dim, count, 1, error)};
  if (job.has(Extra::targets) || job.has(Extra::measurements) || job.has(Extra::map))
    all.other = random_batch(dim, has_pairs ? size_.group_size : count, 2, error);
  if (size_.precision == Precision::f32) {
    all.narrow_own.assign(all.own.cov.begin(), all.own.cov.end());
    all.narrow_other.assign(all.other.cov.begin(), all.other.cov.end());
  }
  if (job.group_size > 0 && !has_pairs) all.group = groups_of(size_);
  if (job.has(Extra::poses)) all.poses = {dim > 2 ? 6 : 3, random_batch(dim > 2 ? 6 : 3, count, 3).mean};

  for (std::size_t row = 0; job.has(Extra::senders) && row < count; ++row)
    all.sender.push_back(static_cast<Index>(row % 2));
  if (job.has(Extra::times) || job.has(Extra::drift)) all.time = times_of(all.group, count, dim);
  arrays_ = std::make_shared<const Arrays>(std::move(all));
}

const Sample& Workload::estimates() const { return arrays_->own; }

const Sample& Workload::others() const { return arrays_->other; }

template <class Real>
Inputs<Real> Workload::inputs() const {
  const Arrays& all = *arrays_;
  const int dim = size_.dim;
  const auto matrices = [dim](const std::vector<double>& wide, const std::vector<float>& narrow) {
    return View<Real>(std::get<const std::vector<Real>&>(std::tie(wide, narrow)), dim, dim);
  };
  Inputs<Real> given{.mean = {all.own.mean, dim},
                     .cov = matrices(all.own.cov, all.narrow_own),
                     .group = all.group,
                     .sender = all.sender,
                     .time = all.time,
                     .pose = {all.poses.mean, all.poses.dim}};
  const auto use_others = [&](View<double>& vectors, View<Real>& squares) {
    vectors = {all.other.mean, dim};
    squares = matrices(all.other.cov, all.narrow_other);
  };
  if (job_.has(Extra::targets)) use_others(given.target_mean, given.target_cov);
  if (job_.has(Extra::measurements)) use_others(given.measured_mean, given.measured_cov);
  if (job_.has(Extra::map)) use_others(given.offset, given.matrix);
  if (job_.has(Extra::times)) given.process_noise = 0.5;
  if (job_.has(Extra::times) && all.group.empty()) given.at = all.time.back();
  if (job_.has(Extra::drift)) std::tie(given.drift, given.drift_time) = std::pair(0.5, 1.0);
  return given;
}

template Inputs<double> Workload::inputs() const;
template Inputs<float> Workload::inputs() const;

Wanted Workload::wanted() const {
  const auto has = [&](const char* name) { return std::ranges::count(job_.wrt, name) > 0; };
  return {.grad_mean = has("mean"),
          .grad_cov = has("cov"),
          .grad_target_mean = has("target_mean"),
          .grad_target_cov = has("target_cov"),
          .grad_process_noise = has("process_noise")};
}

std::function<void()> Workload::runner(const Runtime& runtime) const {
  const auto in = [&]<class Real>(Real) -> std::function<void()> {
    const auto plan = std::make_shared<KeptPlan<Real>>(Plan(operation()), runtime, 0, wanted());
    return [plan, given = inputs<Real>(), arrays = arrays_] { plan->run(given); };
  };
  return size_.precision == Precision::f64 ? in(double{}) : in(float{});
}

}  // namespace fusegrad::bench
