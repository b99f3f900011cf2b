#include "host/shares/ring.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>
#include <utility>

#include <boost/multiprecision/cpp_int.hpp>
#include <sodium.h>

namespace fusegrad::shares {
namespace {

using Integer = boost::multiprecision::int512_t;

constexpr int kFractionBits = 128;
constexpr int kDigits = std::numeric_limits<double>::digits;

bool is_negative(const RingElement& element) { return element.back() >= 0x80; }

RingElement negated_if(bool negative, const RingElement& element) {
  if (!negative) return element;
  RingElement result{};
  subtract(result, element);
  return result;
}

Integer magnitude(const RingElement& element) {
  const RingElement bytes = negated_if(is_negative(element), element);
  Integer value;
  import_bits(value, bytes.begin(), bytes.end(), 8, /*msv_first=*/false);
  return value;
}

RingElement element_of(const Integer& size, bool negative) {
  std::array<std::uint8_t, 2 * sizeof(RingElement)> bytes{};
  export_bits(size, bytes.begin(), 8, /*msv_first=*/false);
  RingElement element;
  std::copy_n(bytes.begin(), element.size(), element.begin());
  return negated_if(negative, element);
}

void randomise(std::span<RingElement> elements) {
  static const bool started = sodium_init() >= 0;
  if (!started) throw std::runtime_error("libsodium cannot start, so there is no safe source of randomness");
  if (!elements.empty()) randombytes_buf(elements.data(), elements.size_bytes());
}

}  // namespace

std::optional<RingElement> to_ring(double value) {
  if (!(std::abs(value) < kValueLimit)) return std::nullopt;
  int exponent = 0;
  const double fraction = std::frexp(std::round(std::ldexp(std::abs(value), kFractionBits)), &exponent);
  const Integer digits = static_cast<std::uint64_t>(std::ldexp(fraction, kDigits));
  return element_of((digits << exponent) >> kDigits, value < 0);
}

double from_ring(const RingElement& element) {
  const double size = std::ldexp(magnitude(element).convert_to<double>(), -kFractionBits);
  return is_negative(element) ? -size : size;
}

bool is_sum_of(const RingElement& element, std::uint32_t summands) {
  return std::abs(from_ring(element)) <= kValueLimit * summands;
}

void add(RingElement& sum, const RingElement& term) { sodium_add(sum.data(), term.data(), sum.size()); }

void add(std::span<RingElement> sums, std::span<const RingElement> summands) {
  for (std::size_t i = 0; i < sums.size(); ++i) add(sums[i], summands[i]);
}

void subtract(RingElement& sum, const RingElement& term) { sodium_sub(sum.data(), term.data(), sum.size()); }

RingElement product(const RingElement& a, const RingElement& b) {
  return element_of((magnitude(a) * magnitude(b)) >> kFractionBits, is_negative(a) != is_negative(b));
}

RingElement random_element() {
  RingElement element;
  randomise({&element, 1});
  return element;
}

std::vector<Elements> split(Elements values, int parties) {
  std::vector<Elements> shares(parties - 1, Elements(values.size()));
  for (Elements& mask : shares) {
    randomise(mask);
    for (std::size_t i = 0; i < values.size(); ++i) subtract(values[i], mask[i]);
  }
  shares.push_back(std::move(values));
  return shares;
}

void check_parties(std::span<const int> present, int parties) {
  const auto refuse = [&](int party, const char* fault) {
    throw std::invalid_argument("party " + std::to_string(party) + fault +
                                "; it takes one each from parties 0 to " + std::to_string(parties - 1));
  };
  for (const int party : present) {
    if (party < 0 || party >= parties) refuse(party, " is unknown");
    if (std::ranges::count(present, party) > 1) refuse(party, " is there twice");
  }
  for (int party = 0; party < parties; ++party) {
    if (std::ranges::count(present, party) == 0) refuse(party, " is missing");
  }
}

}  // namespace fusegrad::shares
