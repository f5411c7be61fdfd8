#include "rankwise/generator.h"

#include <gmock/gmock.h>

#include <array>
#include <random>
#include <set>

namespace rankwise {
namespace {

using testing::ElementsAre;

static_assert(std::uniform_random_bit_generator<Generator>);

std::array<std::uint32_t, 4> four_words(Generator rng) { return {rng(), rng(), rng(), rng()}; }

TEST(Generator, MatchesThePublishedPhiloxVector) {
  EXPECT_THAT(four_words(Generator()), ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
}

// Saved runs depend on these numbers, so they must never change.
TEST(Generator, KeepsItsGoldenValues) {
  Generator rng(0x0123456789abcdef, 0xfedcba9876543210, (std::uint64_t{1} << 40) + 1);
  EXPECT_EQ(rng(), 4199060614U);
  EXPECT_EQ(rng.next64(), 16057905365752724295U);
  EXPECT_EQ(rng.below(1000), 776U);
  EXPECT_EQ(rng.uniform(), 0.15851364714066052);
  EXPECT_EQ(rng.uniform(-2, 3), 1.8690217875567097);
  EXPECT_NEAR(rng.normal(), 0.9075271646160477, 1e-12);
  EXPECT_EQ(rng.split(5).next64(), 15222565232119747486U);
}

TEST(Generator, ResumesAndSkipsToAnyPosition) {
  Generator walker(3, 9);
  for (std::uint64_t position = 0; position < 40; ++position) {
    Generator skipper(3, 9);
    skipper();
    skipper.discard(position - 1);
    EXPECT_TRUE(skipper == walker);
    EXPECT_EQ(four_words(skipper), four_words(walker));
    EXPECT_EQ(Generator(3, 9, position)(), walker());
  }
}

TEST(Generator, SplitsIgnoreThePositionAndNeverRepeat) {
  EXPECT_TRUE(Generator(1, 2, 99).split(3) == Generator(1, 2).split(3));
  std::set<std::uint64_t> firsts;
  for (int i = 0; i < 8000; ++i)
    firsts.insert(Generator(i % 20, i / 20 % 20).split(i / 400).next64());
  EXPECT_EQ(firsts.size(), 8000U);
}

TEST(Generator, DistributionsHaveTheirMoments) {
  constexpr int kDraws = 100'000;
  // Two thirds of 2^64, where a plain remainder would favour the lower half two to one.
  constexpr std::uint64_t kBound = 0xaaaaaaaaaaaaaaaa;
  Generator rng(11);
  double uniform = 0, normal = 0, squares = 0, low = 0;
  for (int i = 0; i < kDraws; ++i) {
    uniform += rng.uniform(2, 4);
    const double value = rng.normal(1, 2);
    normal += value;
    squares += (value - 1) * (value - 1);
    low += rng.below(kBound) < kBound / 2 ? 1 : 0;
  }
  EXPECT_NEAR(uniform / kDraws, 3, 0.01);
  EXPECT_NEAR(normal / kDraws, 1, 0.03);
  EXPECT_NEAR(squares / kDraws, 4, 0.08);
  EXPECT_NEAR(low / kDraws, 0.5, 0.01);
  EXPECT_EQ(rng.below(1), 0U);
}

}  // namespace
}  // namespace rankwise
