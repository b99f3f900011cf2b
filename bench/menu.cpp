/// Times every cost, rule and operation on the cpu back end. Those on groups run on equal groups of 8 that
/// lie together, and on shuffled ragged ones.
#include <cstdio>
#include <functional>
#include <string>

#include "bench/common.hpp"
#include "fusegrad/runtime.hpp"

namespace fusegrad::bench {
namespace {

constexpr int kRounds = 7;
constexpr std::array kDims{2, 3, 6, 12};

/// Estimates of one d, and a second set for targets and measurements.
struct Inputs {
  explicit Inputs(int dim)
      : count(800'000 / dim / dim / 8 * 8),
        own(random_batch(dim, count, 1)),
        other(random_batch(dim, count, 2)) {}

  /// A function that runs an operation again, into the same memory.
  [[nodiscard]] std::function<void()> job(const Operation& operation, ArrayViews arrays,
                                          const std::vector<std::string>& wrt) const {
    const Runtime runtime({.backend = "cpu", .threads = 1});
    arrays.insert({{"mean", {own.mean, {count, static_cast<std::size_t>(own.dim)}}}, {"cov", own.cov}});
    const auto results = std::make_shared<Results>(runtime.apply(operation, arrays, wrt));
    for (auto& [name, values] : results->by_name)
      arrays[name] = std::visit([](auto& numbers) { return ArrayView(numbers); }, values);
    return [runtime, operation, arrays, results] { runtime.apply_into(operation, arrays); };
  }

  [[nodiscard]] double nanoseconds_each(double seconds) const {
    return seconds * 1e9 / static_cast<double>(count);
  }

  std::size_t count;
  Sample own;
  Sample other;
};

class Menu {
 public:
  Menu() : inputs_(kDims.begin(), kDims.end()) {}

  void on_items(const std::string& label, const Operation& operation,
                ArrayViews (*arrays_of)(const Sample& other), const std::vector<std::string>& wrt) const {
    std::printf("%-32s", label.c_str());
    for (const Inputs& x : inputs_)
      std::printf(" %8.0f       ",
                  x.nanoseconds_each(best_seconds(kRounds, x.job(operation, arrays_of(x.other), wrt))[0]));
    std::puts("");
  }

  void on_groups(const std::string& label, const Operation& operation,
                 const std::vector<std::string>& wrt) const {
    std::printf("%-32s", label.c_str());
    for (const Inputs& x : inputs_) {
      const std::vector<Index> equal = consecutive_groups(x.count, 8);
      const std::vector<Index> shuffled = shuffled_groups(x.count, 8);
      const auto [tidy, ragged] = best_seconds(kRounds, x.job(operation, {{"group", equal}}, wrt),
                                               x.job(operation, {{"group", shuffled}}, wrt));
      std::printf(" %8.0f (%.1fx)", x.nanoseconds_each(tidy), ragged / tidy);
    }
    std::puts("");
  }

  /// The bound on shuffled groups: reading each member once, in the order of the groups, with no arithmetic.
  void reading() const {
    std::printf("%-32s", "reading shuffled members");
    for (const Inputs& x : inputs_) {
      std::vector<std::size_t> order(x.count);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::shuffle(order, std::mt19937(x.count));
      const std::size_t d = x.own.dim;
      volatile double sink = 0;
      const auto [seconds] = best_seconds(kRounds, [&] {
        double sum = 0;
        for (const std::size_t row : order) {
          double own = x.own.mean[row * d] + x.own.cov[(row + 1) * d * d - 1];
          for (std::size_t k = 0; k < d * d; k += 8) own += x.own.cov[row * d * d + k];
          sum += own;
        }
        sink = sum;
      });
      std::printf(" %8.0f       ", x.nanoseconds_each(seconds));
    }
    std::puts("");
  }

 private:
  std::vector<Inputs> inputs_;
};

void run() {
  const Menu menu;
  const std::vector<std::string> both{"mean", "cov"};
  std::printf("Nanoseconds per estimate. In brackets: shuffled ragged groups over equal ones.\n%-32s", "d");
  for (const int dim : kDims) std::printf(" %8d       ", dim);
  std::puts("");
  for (const RuleInfo& info : rules()) {
    const std::string rule(info.name);
    menu.on_groups("fuse by " + rule, {"fuse", {}, info.rule}, {});
    menu.on_groups("nll through " + rule, {"through", Cost("nll"), info.rule}, both);
  }
  menu.on_groups("disagreement", {"through", Cost("disagreement"), Rule::information}, both);
  menu.reading();
  for (const CostInfo& info : costs()) {
    if (info.of_group) continue;
    menu.on_items(
        std::string(info.name), {"cost", Cost(info.name)},
        [](const Sample& x) { return ArrayViews{{"target_mean", x.mean}, {"target_cov", x.cov}}; }, both);
  }
  menu.on_items("transform", {"transform"},
                [](const Sample& x) { return ArrayViews{{"matrix", x.cov}, {"offset", x.mean}}; }, {});
  const auto measurements = [](const Sample& x) {
    return ArrayViews{{"measured_mean", x.mean}, {"measured_cov", x.cov}};
  };
  menu.on_items("update", {"update"}, measurements, {});
  menu.on_items("update, with gradients", {"update"}, measurements, both);
}

}  // namespace
}  // namespace fusegrad::bench

int main() {
  try {
    fusegrad::bench::run();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
