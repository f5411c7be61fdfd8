#pragma once

#include <cstdint>
#include <span>

namespace rankwise::data {

/// SplitMix64's finaliser: a bijection in which every input bit moves every output bit.
/// The sample order is built on it, so it must never change.
constexpr std::uint64_t mix(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

inline constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

/// A hash of two numbers, in which their order matters.
constexpr std::uint64_t combine(std::uint64_t first, std::uint64_t second) {
  return mix(mix(first + kGoldenRatio) + second);
}

constexpr std::uint64_t combine(std::span<const std::uint64_t> numbers) {
  std::uint64_t hash = 0;
  for (const std::uint64_t number : numbers) hash = combine(hash, number);
  return hash;
}

}  // namespace rankwise::data
