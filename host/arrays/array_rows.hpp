/// Reads a caller's named arrays on the host, for the algorithms that are made of many calls to the engine.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <sys/mman.h>

#include "fusegrad/operation.hpp"

namespace fusegrad::host {

/// Empty if there is no such array.
template <class T>
std::span<const T> values_of(const ArrayViews& arrays, const std::string& name) {
  const auto found = arrays.find(name);
  if (found == arrays.end()) return {};
  if (found->second.type != kVarType<T>)
    throw std::invalid_argument(name +
                                (std::is_same_v<T, Index> ? " must hold indices" : " must hold float64"));
  return {static_cast<const T*>(found->second.data), found->second.size};
}

/// A row of `width` numbers for each of `count` items, from an array that may have one for all. Empty if
/// there is no such array.
inline std::vector<double> row_for_each(const ArrayViews& arrays, const std::string& name, std::size_t count,
                                        std::size_t width) {
  const auto given = values_of<double>(arrays, name);
  if (!arrays.contains(name) || given.size() == count * width) return {given.begin(), given.end()};
  if (given.size() != width) {
    throw std::invalid_argument(name + " has " + std::to_string(given.size()) + " values; give " +
                                std::to_string(width) + " for all, or " + std::to_string(count * width) +
                                " for one each");
  }
  std::vector<double> all;
  all.reserve(count * width);
  for (std::size_t row = 0; row < count; ++row) all.insert(all.end(), given.begin(), given.end());
  return all;
}

/// One number from 0 for each item. They are all 0 if there is no such array.
inline std::vector<Index> number_for_each(const ArrayViews& arrays, const std::string& name,
                                          std::size_t count) {
  if (!arrays.contains(name)) return std::vector<Index>(count);
  const auto given = values_of<Index>(arrays, name);
  if (given.size() != count || std::ranges::any_of(given, [](Index number) { return number < 0; }))
    throw std::invalid_argument(name + " must hold a number from 0 for each of the " + std::to_string(count) +
                                " estimates");
  return {given.begin(), given.end()};
}

/// Reserves room for `count` values in each column. A large column asks for huge pages, as NumPy's arrays do,
/// since faulting in small pages takes longer than filling them.
template <class... T>
void reserve_columns(std::size_t count, std::vector<T>&... columns) {
  constexpr std::size_t kHugePage = 1 << 21;
  const auto reserve = [count](auto& column) {
    if (count <= column.capacity()) return;
    column.reserve(count);
    void* start = column.data();
    std::size_t bytes = count * sizeof(*column.data());
    if (std::align(kHugePage, kHugePage, start, bytes) != nullptr)
      ::madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  };
  (reserve(columns), ...);
}

template <class... T>
void resize_columns(std::size_t count, std::vector<T>&... columns) {
  reserve_columns(count, columns...);
  (columns.resize(count), ...);
}

/// Copies some rows of an array, or nothing if the array is empty.
template <class Array, class T>
void pick_into(std::vector<T>& some, const Array& all, std::size_t width, std::span<const Index> rows) {
  resize_columns(all.empty() ? 0 : rows.size() * width, some);
  const auto copy = [&](auto size) {
    for (std::size_t at = 0, row = 0; at < some.size(); ++row) {
      for (std::size_t k = 0; k < size; ++k) some[at++] = all[rows[row] * size + k];
    }
  };
  // A loop over so few numbers would spend its time on counting.
  if (width == 1) return copy(std::integral_constant<std::size_t, 1>());
  width == 2 ? copy(std::integral_constant<std::size_t, 2>()) : copy(width);
}

template <class Array, class T = typename Array::value_type>
std::vector<T> picked(const Array& all, std::size_t width, std::span<const Index> rows) {
  std::vector<T> some;
  pick_into(some, all, width, rows);
  return some;
}

/// Returns `first`, `first` + 1 and so on.
inline std::vector<Index> counting(std::size_t count, std::size_t first = 0) {
  std::vector<Index> numbers(count);
  std::iota(numbers.begin(), numbers.end(), static_cast<Index>(first));
  return numbers;
}

/// Numbers the keys from 0 without gaps, in the order of their values.
inline std::vector<Index> ranks_of(const std::vector<std::int64_t>& keys) {
  std::vector<std::pair<std::int64_t, Index>> sorted;
  sorted.reserve(keys.size());
  for (const std::int64_t key : keys) sorted.emplace_back(key, sorted.size());
  if (!std::ranges::is_sorted(keys)) std::ranges::sort(sorted);
  std::vector<Index> ranks(keys.size());
  for (std::size_t at = 1; at < sorted.size(); ++at)
    ranks[sorted[at].second] =
        ranks[sorted[at - 1].second] + (sorted[at].first != sorted[at - 1].first ? 1 : 0);
  return ranks;
}

/// The arrays of those names, as far as there are any.
inline ArrayViews only(const ArrayViews& arrays, std::initializer_list<const char*> names) {
  ArrayViews some;
  for (const char* name : names) {
    if (const auto found = arrays.find(name); found != arrays.end()) some.insert(*found);
  }
  return some;
}

/// Throws if there is an array of another name, or one of the first `needed` is missing.
inline void check_names(const std::string& call, const ArrayViews& arrays, std::size_t needed,
                        std::initializer_list<const char*> names) {
  for (const char* name : std::span(names).first(needed)) {
    if (!arrays.contains(name)) throw std::invalid_argument(call + " needs " + name);
  }
  const ArrayViews known = only(arrays, names);
  const auto other =
      std::ranges::find_if(arrays, [&](const auto& array) { return !known.contains(array.first); });
  if (other != arrays.end()) throw std::invalid_argument(call + " takes no " + other->first);
}

}  // namespace fusegrad::host
