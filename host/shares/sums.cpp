#include "host/shares/sums.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include <fmt/format.h>

namespace fusegrad::shares {
namespace {

template <class Work>
void naming(const std::string& file, const Work& work) {
  try {
    work();
  } catch (const ShareError& error) {
    throw ShareError(fmt::format("{}: {}", file, error.what()));
  }
}

}  // namespace

Sums::Sums(std::string name, const Source& source, const std::vector<std::string>& names)
    : name_(std::move(name)) {
  naming(name_, [&] { header_ = read_shares(source, [&](const ShareRecord& record) { add(record); }); });
  if (names.empty() || !header_.names.empty()) return;
  if (std::ranges::any_of(records_,
                          [&](const ShareRecord& record) { return record.form.dim != names.size(); }))
    throw ShareError(
        fmt::format("{}: `names` has {} names, but some object has another d", name_, names.size()));
  header_.names = names;
}

std::vector<std::size_t> Sums::places_for(const Sums& other) {
  std::vector<std::string>& names = header_.names;
  header_.names_columns = header_.names_columns || other.header_.names_columns;
  if (names == other.header_.names || other.records_.empty()) return {};
  if (other.header_.names.empty() || (names.empty() && !records_.empty())) {
    throw ShareError(fmt::format(
        "{} numbers its axes, and {} names them, so their order is unknown; name the first's with `names`",
        names.empty() ? name_ : other.name_, names.empty() ? other.name_ : name_));
  }
  std::vector<std::size_t> own(names.size());
  std::iota(own.begin(), own.end(), 0);
  std::vector<std::size_t> places;
  for (const std::string& name : other.header_.names) {
    if (places.emplace_back(std::ranges::find(names, name) - names.begin()) == names.size())
      names.push_back(name);
  }
  if (names.size() > kMaxDim)
    throw ShareError(fmt::format("the files have more than {} axes between them", kMaxDim));
  for (ShareRecord& record : std::span(records_).first(names.size() > own.size() ? records_.size() : 0))
    record.form = record.form.on_axes(own, names.size());
  return places;
}

void Sums::add(const ShareRecord& record) {
  const auto [entry, is_new] = position_of_.try_emplace(record.object, records_.size());
  if (is_new) {
    records_.push_back(record);
    return;
  }
  ShareRecord& sum = records_[entry->second];
  if (record.form.dim != sum.form.dim) {
    throw ShareError(
        fmt::format("object '{}' has d = {} here, and {} earlier; share the same --axes of each input",
                    record.object, record.form.dim, sum.form.dim));
  }
  if (record.count > kMostSummands - sum.count)
    throw ShareError(fmt::format("object '{}' has more than 2^32 - 1 messages", record.object));
  sum.count += record.count;
  shares::add(sum.form.values, record.form.values);
}

void Sums::check_parties_match(const Sums& other) const {
  if (other.header_.parties == header_.parties) return;
  throw ShareError(fmt::format("{} is for {} parties, and {} for {}", other.name_, other.header_.parties,
                               name_, header_.parties));
}

void Sums::add(const Sums& more) {
  check_parties_match(more);
  if (more.header_.party != header_.party) {
    throw ShareError(
        fmt::format("{} is party {}'s, and {} is party {}'s; a party sums only its own, and --reveal "
                    "joins the sums",
                    more.name_, more.header_.party, name_, header_.party));
  }
  const std::vector<std::size_t> places = places_for(more);
  naming(more.name_, [&] {
    for (const RingElement& origin : more.header_.origins) {
      if (!header_.origins.insert(origin).second)
        throw ShareError("an earlier file has these shares already");
    }
    for (const ShareRecord& record : more.records_)
      places.empty() ? add(record)
                     : add({record.object, record.count, record.form.on_axes(places, header_.names.size())});
  });
}

std::vector<ShareRecord> Sums::reveal(std::span<const Sums> all) {
  const Sums& first = all.front();
  std::vector<int> present;
  for (const Sums& sums : all) {
    first.check_parties_match(sums);
    present.push_back(sums.header_.party);
  }
  try {
    check_parties(present, first.header_.parties);
  } catch (const std::invalid_argument& error) {
    throw ShareError(error.what());
  }

  std::vector<ShareRecord> totals = first.records_;
  for (const Sums& sums : all.subspan(1)) {
    const auto refuse = [&] {
      throw ShareError(
          fmt::format("{} and {} are sums over different inputs; each party must combine its share of "
                      "the same runs of fusegrad share",
                      first.name_, sums.name_));
    };
    if (sums.header_.origins != first.header_.origins || sums.records_.size() != totals.size()) refuse();
    const std::vector<std::string>& names = first.header_.names;
    if (!std::ranges::is_permutation(names, sums.header_.names)) refuse();
    std::vector<std::size_t> places;
    places.reserve(names.size());
    for (const std::string& name : sums.header_.names)
      places.push_back(std::ranges::find(names, name) - names.begin());
    for (ShareRecord& total : totals) {
      const auto found = sums.position_of_.find(total.object);
      if (found == sums.position_of_.end()) refuse();
      const ShareRecord& record = sums.records_[found->second];
      if (record.count != total.count || record.form.dim != total.form.dim) refuse();
      shares::add(total.form.values, std::ranges::is_sorted(places)
                                         ? record.form.values
                                         : record.form.on_axes(places, names.size()).values);
    }
  }
  for (const ShareRecord& total : totals) {
    if (std::ranges::all_of(total.form.values, [&](const auto& sum) { return is_sum_of(sum, total.count); }))
      continue;
    throw ShareError(
        fmt::format("object '{}' sums to a value out of range, so a share has been changed", total.object));
  }
  return totals;
}

}  // namespace fusegrad::shares
