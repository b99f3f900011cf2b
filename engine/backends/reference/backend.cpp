#include "engine/backends/backend.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <span>
#include <utility>

namespace fusegrad::engine {
namespace {

class ReferenceBackend final : public Backend {
 public:
  [[nodiscard]] std::string describe() const override { return "Eigen in long double, one item at a time"; }

  [[nodiscard]] Index newest(const NewestJob& job, Workspace& /*workspace*/) const override {
    const auto age = [&](Index i) {
      return std::pair(job.epoch != nullptr ? job.epoch[i] : 0, job.counter[i]);
    };
    std::map<std::pair<Index, Index>, Index> position;
    for (Index message = 0; message < job.count; ++message) {
      const auto [entry, is_new] = position.try_emplace({job.sender[message], job.object[message]},
                                                        static_cast<Index>(position.size()));
      Index& kept = job.kept[entry->second];
      if (is_new || age(message) > age(kept)) kept = message;
    }
    return static_cast<Index>(position.size());
  }

  [[nodiscard]] Groups group(const Grouping& grouping, Workspace& workspace) const override {
    const std::span order(workspace.scratch<Index>(grouping.group.size()), grouping.group.size());
    auto* offsets = workspace.scratch<Index>(grouping.count + 1);
    const auto group_of = [&](Index member) { return grouping.group[member]; };
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, group_of);
    for (Index id = 0; id <= grouping.count; ++id)
      offsets[id] = static_cast<Index>(std::ranges::lower_bound(order, id, {}, group_of) - order.begin());
    return {grouping.count, static_cast<Index>(order.size()), grouping.group.data(), order.data(), offsets};
  }

  /// Only kernels that copy and scale rows come this way.
  void launch(const kernels::Launch& launch, Workspace& workspace) const override {
    cpu_->launch(launch, workspace);
  }

  [[nodiscard]] bool is_reference() const override { return true; }

 private:
  std::unique_ptr<Backend> cpu_ = make_cpu_backend({}, 1);
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend() { return std::make_unique<ReferenceBackend>(); }

}  // namespace fusegrad::engine
