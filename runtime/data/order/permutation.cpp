#include "data/order/permutation.h"

#include <algorithm>
#include <bit>

#include "data/order/mix.h"

namespace rankwise::data {
namespace {

// Narrow halves mix slowly, so small sizes get a wider network and more rounds.
constexpr int kMinBits = 6;
constexpr int kNarrowBits = 12;

}  // namespace

Permutation::Permutation(std::uint64_t size, std::uint64_t key)
    : size_(size),
      key_(key),
      bits_(std::max(kMinBits, 64 - std::countl_zero(std::max<std::uint64_t>(size, 1) - 1))),
      round_pairs_(bits_ <= kNarrowBits ? 8 : 4) {}

std::uint64_t Permutation::operator()(std::uint64_t position) const {
  do {
    position = encrypt(position);
  } while (position >= size_);
  return position;
}

std::uint64_t Permutation::encrypt(std::uint64_t value) const {
  const int low_bits = bits_ / 2;
  const std::uint64_t low_mask = (std::uint64_t{1} << low_bits) - 1;
  const std::uint64_t high_mask = (std::uint64_t{1} << (bits_ - low_bits)) - 1;
  std::uint64_t low = value & low_mask;
  std::uint64_t high = value >> low_bits;
  std::uint64_t key = key_;
  // With exclusive or in place of addition, every permutation would be even.
  for (int pair = 0; pair < round_pairs_; ++pair) {
    high = (high + mix(mix(key += kGoldenRatio) ^ low)) & high_mask;
    low = (low + mix(mix(key += kGoldenRatio) ^ high)) & low_mask;
  }
  return high << low_bits | low;
}

}  // namespace rankwise::data
