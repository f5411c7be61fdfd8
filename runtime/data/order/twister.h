#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

/// The states that seeds give a Mersenne Twister. One takes microseconds, because each word depends
/// on the one before. That is more than many samples take, so these make sixteen side by side.
namespace rankwise::data {

inline constexpr std::size_t kTwisterWords = 624;
inline constexpr std::size_t kTwisterLanes = 16;

using TwisterLanes = std::array<std::uint32_t, kTwisterLanes>;
/// Word i of the state for seed j is [i][j].
using TwisterStates = std::array<TwisterLanes, kTwisterWords>;

/// As `numpy.random.seed` and `std::mt19937` do it.
void seed_twisters(const TwisterLanes& seeds, TwisterStates& states);
/// As `random.seed` does it, which takes the seed for a key of one word.
void seed_twisters_by_key(const TwisterLanes& seeds, TwisterStates& states);

}  // namespace rankwise::data
