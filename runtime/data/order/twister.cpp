#include "data/order/twister.h"

#include <cstring>

#include "data/vectorised.h"

namespace rankwise::data {
namespace {

using Vector [[gnu::vector_size(sizeof(TwisterLanes))]] = std::uint32_t;

constexpr std::uint32_t kSeedFactor = 1812433253;

/// Where seeding by a key begins.
constexpr auto kKeyBase = [] {
  std::array<std::uint32_t, kTwisterWords> words{19650218};
  for (std::uint32_t i = 1; i < kTwisterWords; ++i) {
    words[i] = kSeedFactor * (words[i - 1] ^ (words[i - 1] >> 30)) + i;
  }
  return words;
}();

}  // namespace

RANKWISE_VECTORISED void seed_twisters(const TwisterLanes& seeds, TwisterStates& states) {
  Vector word;
  std::memcpy(&word, seeds.data(), sizeof word);
  for (std::uint32_t i = 0; i < kTwisterWords; ++i) {
    std::memcpy(states[i].data(), &word, sizeof word);
    word = kSeedFactor * (word ^ (word >> 30)) + (i + 1);
  }
}

// Two passes around the state. Each skips word 0, and the first goes one word further.
RANKWISE_VECTORISED void seed_twisters_by_key(const TwisterLanes& seeds, TwisterStates& states) {
  Vector key, old, word = Vector{} + kKeyBase[0];
  std::memcpy(&key, seeds.data(), sizeof key);
  for (std::uint32_t i = 1; i < kTwisterWords; ++i) {
    word = (kKeyBase[i] ^ ((word ^ (word >> 30)) * 1664525)) + key;
    std::memcpy(states[i].data(), &word, sizeof word);
  }
  std::memcpy(&old, states[1].data(), sizeof old);
  word = (old ^ ((word ^ (word >> 30)) * 1664525)) + key;
  std::memcpy(states[1].data(), &word, sizeof word);
  for (std::uint32_t step = 2; step <= kTwisterWords; ++step) {
    const std::uint32_t i = step == kTwisterWords ? 1 : step;
    std::memcpy(&old, states[i].data(), sizeof old);
    word = (old ^ ((word ^ (word >> 30)) * 1566083941)) - i;
    std::memcpy(states[i].data(), &word, sizeof word);
  }
  states[0].fill(0x80000000);
}

}  // namespace rankwise::data
