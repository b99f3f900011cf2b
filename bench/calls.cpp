/// The main job as a service calls it: on its own structs, and on a few estimates at a time.
#include "bench/eigen_loops.hpp"
#include "bench/race.hpp"
#include "fusegrad/eigen.hpp"

namespace fusegrad::bench {
namespace {

struct Sighting {
  Eigen::Vector3d position;
  Eigen::Matrix3d noise;
  Index object;
};

std::vector<Sighting> as_structs(const Workload& work) {
  const Sample& sample = work.estimates();
  std::vector<Sighting> all;
  all.reserve(work.size().items);
  for (std::size_t row = 0; row < work.size().items; ++row) {
    all.push_back({Eigen::Vector3d::Map(&sample.mean[3 * row]), Eigen::Matrix3d::Map(&sample.cov[9 * row]),
                   static_cast<Index>(row / work.size().group_size)});
  }
  return all;
}

Inputs<> inputs_in(const std::vector<Sighting>& seen) {
  return {.mean = members(seen, &Sighting::position),
          .cov = members(seen, &Sighting::noise),
          .group = members(seen, &Sighting::object)};
}

void compare_structs(const Runtime& runtime) {
  const Workload work(job_named("through"), {.items = 1'000'000});
  const std::vector<Sighting> seen = as_structs(work);
  KeptPlan<> on_structs(Plan(work.operation()), runtime, seen.size(), work.wanted());
  KeptPlan<> on_arrays(Plan(work.operation()), runtime, seen.size(), work.wanted());
  print_header("structs", "packed");
  race(
      "through", 3, seen.size(), [&] { on_structs.run(inputs_in(seen)); },
      [&] { on_arrays.run(work.inputs()); });
  check_agreement(on_structs.run(inputs_in(seen)), on_arrays.run(work.inputs()));
}

/// The inputs are described anew for each call, as a service would.
void compare_small_calls(const Runtime& runtime) {
  constexpr int kCalls = 2000;
  const Workload work(job_named("through"), {.items = 5, .group_size = 5});
  const Sample& sample = work.estimates();
  const std::vector<Index> group(5);
  const std::vector<Sighting> seen = as_structs(work);
  const Plan plan(work.operation());
  KeptPlan<> kept(plan, runtime, 64, work.wanted());
  Gradients<> theirs = room_for_gradients(sample);
  const auto repeated = [](const auto& call) {
    return [call] {
      for (int done = 0; done < kCalls; ++done) call();
    };
  };
  const auto loop = repeated([&] { eigen_through_five(view_of(sample), theirs); });
  std::printf("\nNanoseconds for a call on five estimates");
  print_header("fusegrad", "Eigen");
  race("kept plan", 3, kCalls,
       repeated([&] { kept.run({.mean = {sample.mean, 3}, .cov = sample.cov, .group = group}); }), loop);
  race("on structs", 3, kCalls, repeated([&] { kept.run(inputs_in(seen)); }), loop);
  race("plain plan", 3, kCalls,
       repeated([&] { static_cast<void>(plan.run(runtime, inputs_in(seen), work.wanted())); }), loop);
  check_agreement(kept.run(inputs_in(seen)), theirs);
}

}  // namespace

void compare_calls(const Runtime& runtime) {
  compare_structs(runtime);
  compare_small_calls(runtime);
}

}  // namespace fusegrad::bench
