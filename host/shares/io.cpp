#include <algorithm>
#include <stdexcept>
#include <utility>

#include <fmt/format.h>

#include "fusegrad/shares.hpp"
#include "host/shares/ring.hpp"

namespace fusegrad {
namespace {

/// As a secret's share, an open value is all party 0's.
bool counts_in_a_secret(const Share& share) {
  return share.visibility == Visibility::secret || share.party == 0;
}

bool of_the_same_values(const Share& a, const Share& b) {
  return a.visibility == b.visibility && a.origin == b.origin && a.terms == b.terms &&
         a.values.size() == b.values.size() && (a.visibility == Visibility::secret || a.values == b.values);
}

}  // namespace

Share& Share::operator+=(const Share& other) {
  if (party != other.party || world_size != other.world_size)
    throw std::invalid_argument("a party can add only its own shares");
  if (values.size() != other.values.size())
    throw std::invalid_argument(
        fmt::format("shares of {} and {} values have no sum", values.size(), other.values.size()));
  if (other.terms > shares::kMostSummands - terms) throw std::range_error("a sum has at most 2^32 - 1 terms");

  if (other.visibility == Visibility::secret) {
    if (!counts_in_a_secret(*this)) std::ranges::fill(values, RingElement{});
    visibility = Visibility::secret;
  }
  if (visibility == Visibility::open || counts_in_a_secret(other)) shares::add(values, other.values);
  shares::add(origin, other.origin);
  terms += other.terms;
  return *this;
}

Io::Io(int world_size) : world_size_(world_size) {
  if (world_size < 2 || world_size > kMostParties)
    throw std::invalid_argument(
        fmt::format("there must be 2 to {} parties, not {}", kMostParties, world_size));
}

std::vector<Share> Io::make_shares(std::span<const double> values, Visibility visibility) const {
  shares::Elements elements;
  for (const double value : values) {
    const auto element = shares::to_ring(value);
    if (!element) {
      throw std::range_error(
          fmt::format("value {} is out of range: a share holds numbers below 2^95 in size", elements.size()));
    }
    elements.push_back(*element);
  }
  auto parts = visibility == Visibility::secret ? shares::split(std::move(elements), world_size_)
                                                : std::vector(world_size_, elements);
  const RingElement origin = shares::random_element();
  std::vector<Share> result(world_size_);
  for (int party = 0; party < world_size_; ++party)
    result[party] = {party, world_size_, visibility, origin, 1, std::move(parts[party])};
  return result;
}

std::vector<double> Io::reconstruct(std::span<const Share> shares) const {
  std::vector<int> present;
  for (const Share& share : shares) {
    if (share.world_size != world_size_)
      throw std::invalid_argument(
          fmt::format("a share is for {} parties, not {}", share.world_size, world_size_));
    present.push_back(share.party);
  }
  shares::check_parties(present, world_size_);

  shares::Elements sums(shares[0].values.size());
  for (const Share& share : shares) {
    if (!of_the_same_values(share, shares[0]))
      throw std::invalid_argument("the shares are of different inputs");
    if (counts_in_a_secret(share)) shares::add(sums, share.values);
  }
  std::vector<double> values;
  for (const RingElement& sum : sums) {
    if (!shares::is_sum_of(sum, shares[0].terms))
      throw std::invalid_argument("the shares sum to a value out of range, so one has been changed");
    values.push_back(shares::from_ring(sum));
  }
  return values;
}

}  // namespace fusegrad
