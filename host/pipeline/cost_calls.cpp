#include "host/pipeline/cost_calls.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "host/arrays/array_rows.hpp"

namespace fusegrad::host {
namespace {

using Field = std::vector<double> ResultBlock::*;
constexpr std::array<std::pair<const char*, Field>, 4> kOutputs{{{"cost", &ResultBlock::cost},
                                                                 {"grad_mean", &ResultBlock::mean},
                                                                 {"grad_cov", &ResultBlock::cov},
                                                                 {"grad_time", &ResultBlock::time}}};

}  // namespace

void CostCalls::add(Plan plan, ArrayViews arrays, std::span<const Index> plain_rows, ResultBlock& block) {
  Call& call = calls_.emplace_back(Call{std::move(plan), std::move(arrays), plain_rows, &block});
  const std::size_t rows = call.arrays.at("mean").size / block.dim;
  block.count.clear();
  resize_columns(rows, block.status, block.cost);
  resize_columns(rows * block.dim, block.mean);
  resize_columns(rows * block.dim * block.dim, block.cov);
  resize_columns(call.arrays.contains("time") ? rows : 0, block.time);
  call.arrays["status"] = block.status;
  const bool is_narrow = call.arrays.at("cov").type == VarType::f32;
  for (const auto& [name, field] : kOutputs) {
    std::vector<double>& values = block.*field;
    if (values.empty()) continue;
    ArrayView& result = call.arrays[name] = values;
    if (is_narrow) result = call.narrow.by_name[name].emplace<std::vector<float>>(values.size());
  }
}

std::size_t CostCalls::run(const Runtime& runtime) {
  std::vector<Call> calls = std::exchange(calls_, {});
  std::size_t count = 0;
  for (auto first = calls.begin(); first != calls.end(); ++count) {
    const auto end = std::partition(first + 1, calls.end(), [&](const Call& call) {
      return !call.plain_rows.empty() && std::ranges::equal(call.plain_rows, first->plain_rows);
    });
    std::vector<Plan::Run> runs;
    runs.reserve(end - first);
    for (; first != end; ++first) runs.push_back({&first->plan, std::move(first->arrays)});
    if (runs.size() > 1) {
      Plan::run_together(runtime, runs);
    } else {
      runs[0].plan->run_into(runtime, runs[0].arrays);
    }
  }
  for (Call& call : calls) {
    for (const auto& [name, field] : kOutputs) {
      if (call.narrow.by_name.contains(name)) call.block->*field = take<double>(call.narrow, name);
    }
  }
  for (const auto& action : std::exchange(actions_, {})) action();
  return count;
}

}  // namespace fusegrad::host
