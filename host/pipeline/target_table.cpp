#include "fusegrad/target_table.hpp"

#include <map>
#include <stdexcept>
#include <string>
#include <utility>

#include "fusegrad/arrays.hpp"

namespace fusegrad {
namespace {

void check_sizes(const Id& object, const Estimate& target) {
  const std::size_t dim = target.mean.size();
  if (dim >= 1 && dim <= kMaxDim && (target.cov.empty() || target.cov.size() == dim * dim)) return;
  throw std::invalid_argument("the target of '" + object + "' has " + std::to_string(dim) + " mean and " +
                              std::to_string(target.cov.size()) + " cov values; give d from 1 to " +
                              std::to_string(kMaxDim) + ", and d * d or none");
}

}  // namespace

void TargetTable::set(const Id& object, Estimate target) {
  check_sizes(object, target);
  common_.insert_or_assign(object, std::move(target));
}

void TargetTable::set(const Id& sender, const Id& object, Estimate target) {
  check_sizes(object, target);
  by_sender_[sender].insert_or_assign(object, std::move(target));
}

const Estimate* TargetTable::find(std::string_view sender, std::string_view object) const {
  if (by_sender_.empty()) return find(object);
  const auto own = by_sender_.find(sender);
  const auto target_of = [&](std::string_view key) -> const Estimate* {
    for (const auto* table : {own != by_sender_.end() ? &own->second : &common_, &common_}) {
      if (const auto found = table->find(key); found != table->end()) return &found->second;
    }
    return nullptr;
  };
  const Estimate* exact = target_of(object);
  return exact != nullptr ? exact : target_of(kAnyObject);
}

const Estimate* TargetTable::find(std::string_view object) const {
  auto found = common_.find(object);
  if (found == common_.end()) found = common_.find(kAnyObject);
  return found != common_.end() ? &found->second : nullptr;
}

std::vector<const Estimate*> TargetTable::common_targets() const {
  std::map<std::string_view, const Estimate*> in_order;
  for (const auto& [object, target] : common_) in_order[object] = &target;
  std::vector<const Estimate*> targets;
  targets.reserve(in_order.size());
  for (const auto& [object, target] : in_order) targets.push_back(target);
  return targets;
}

}  // namespace fusegrad
