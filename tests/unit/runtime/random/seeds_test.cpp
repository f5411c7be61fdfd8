#include "rankwise/seeds.h"

#include <gmock/gmock.h>

#include <bit>
#include <map>
#include <set>

#include "support/errors.h"

namespace rankwise {
namespace {

using enum Axis;
using testing::ElementsAre;
using testing::HasSubstr;

std::string refusal(auto action) { return test::error_of<ConfigError>(action); }

TopologyOptions random_shape(Generator& rng) {
  const auto size = [&] { return 1 + static_cast<int>(rng.below(3)); };
  TopologyOptions shape{0, size(), size(), size(), size()};
  shape.world_size = shape.tensor * shape.pipeline * shape.context * shape.sharding * size();
  for (int i = 4; i > 0; --i) std::swap(shape.order[i], shape.order[rng.below(i + 1)]);
  return shape;
}

TEST(Topology, LaysRanksOutInTheGivenOrder) {
  const Topology usual({.world_size = 8, .tensor = 2, .pipeline = 2});
  EXPECT_EQ(usual.to_string(), "pipeline=2,data=2,sharding=1,context=1,tensor=2");
  EXPECT_THAT(usual.group(5, {tensor}), ElementsAre(4, 5));
  EXPECT_THAT(usual.group(5, {data}), ElementsAre(5, 7));
  EXPECT_THAT(usual.group(5, {pipeline}), ElementsAre(1, 5));
  EXPECT_THAT(Topology::parse("tensor=2,pipeline=2", 4).group(0, {tensor}), ElementsAre(0, 2));
  EXPECT_TRUE(Topology::parse("pipeline=2,tensor=2", 8) == usual);
}

TEST(Topology, GroupsPartitionTheRanksOfAnyShape) {
  Generator rng(1);
  for (int round = 0; round < 60; ++round) {
    const Topology topology(random_shape(rng));
    SCOPED_TRACE(topology.to_string());
    ASSERT_TRUE(Topology::parse(topology.to_string(), topology.world_size()) == topology);
    std::set<int> ranks, replicas;
    for (const std::vector<int>& group : topology.groups({pipeline, context, tensor})) {
      ASSERT_TRUE(std::ranges::is_sorted(group));
      ASSERT_TRUE(replicas.insert(topology.replica(group[0])).second);
      for (const int rank : group) {
        ASSERT_TRUE(ranks.insert(rank).second);
        ASSERT_EQ(topology.replica(rank), topology.replica(group[0]));
        ASSERT_EQ(topology.rank_at(topology.coordinates(rank)), rank);
      }
    }
    ASSERT_EQ(std::ssize(ranks), topology.world_size());
    ASSERT_EQ(*replicas.rbegin() + 1, topology.replicas());
  }
}

TEST(Topology, NamesWhatDoesNotFit) {
  const auto parsing = [](const char* text) { return refusal([&] { Topology::parse(text, 8); }); };
  EXPECT_THAT(parsing("tensor=3"), HasSubstr("8 is not a multiple of tensor 3"));
  EXPECT_THAT(parsing("data=2"), HasSubstr("does not describe a world size of 8"));
  EXPECT_THAT(parsing("tensor=2,tensor=2"), HasSubstr("names tensor 2 times"));
  EXPECT_THAT(parsing("expert=2"), HasSubstr("got 'expert'"));
  EXPECT_THAT(parsing("tensor=0"), HasSubstr("tensor"));
  EXPECT_THAT(parsing("tensor=2,"), HasSubstr("AXIS=SIZE"));
  EXPECT_THAT(parsing("tensor=65536,context=65536"), HasSubstr("not a multiple"));
  EXPECT_THAT(refusal([] { Topology({.world_size = 0}); }), HasSubstr("world_size"));
  EXPECT_THAT(refusal([] { Topology({.world_size = (1 << 24) + 1}); }), HasSubstr("16777216"));
  EXPECT_THAT(refusal([] { Topology().coordinates(1); }), HasSubstr("from 0 to 0, got 1"));
}

TEST(Seeds, DifferExactlyAcrossTheAxesOfEachStream) {
  const std::vector<std::pair<std::uint32_t Seeds::*, std::vector<Axis>>> table = {
      {&Seeds::init_seed, {pipeline}},
      {&Seeds::shard_seed, {pipeline, tensor}},
      {&Seeds::global_seed, {pipeline, data, sharding, context}},
      {&Seeds::random_seed, {pipeline, data, sharding}},
      {&Seeds::local_seed, {pipeline, data, sharding, context, tensor}}};
  Generator rng(2);
  for (int round = 0; round < 100; ++round) {
    const Topology topology(random_shape(rng));
    const std::uint32_t base = rng();
    // Seeds and (stream, coordinates) must pair off one to one.
    std::map<std::vector<int>, std::uint32_t> seed_of;
    std::set<std::uint32_t> distinct;
    for (int rank = 0; rank < topology.world_size(); ++rank) {
      const Seeds seeds = derive_seeds(base, topology, rank);
      for (int stream = 0; stream < 5; ++stream) {
        const auto& [member, axes] = table[stream];
        std::vector<int> key{stream};
        for (const Axis axis : axes) key.push_back(topology.coordinates(rank)[axis]);
        ASSERT_EQ(seed_of.emplace(key, seeds.*member).first->second, seeds.*member);
        distinct.insert(seeds.*member);
      }
    }
    ASSERT_EQ(distinct.size(), seed_of.size()) << topology.to_string();
  }
}

TEST(Seeds, SurviveMoreReplicasAndAnotherOrder) {
  Generator rng(3);
  for (int round = 0; round < 60; ++round) {
    TopologyOptions shape = random_shape(rng);
    const Topology before(shape);
    shape.world_size *= 3;
    shape.order = random_shape(rng).order;
    const Topology after(shape);
    for (int rank = 0; rank < before.world_size(); ++rank) {
      ASSERT_TRUE(derive_seeds(5, before, rank) ==
                  derive_seeds(5, after, after.rank_at(before.coordinates(rank))));
    }
  }
}

TEST(Seeds, OfNeighbouringBaseSeedsAreUnrelated) {
  const Topology topology({.world_size = 16});
  std::set<std::uint32_t> all;
  double flipped = 0;
  for (int i = 0; i < 1600; ++i) {
    const std::uint32_t seed = derive_seeds(i / 16, topology, i % 16).local_seed;
    all.insert(seed);
    flipped += std::popcount(seed ^ derive_seeds(i / 16 + 1, topology, i % 16).local_seed);
  }
  EXPECT_EQ(all.size(), 1600U);
  EXPECT_NEAR(flipped / 1600, 16, 0.3);
}

// Saved runs depend on these numbers, so they must never change.
TEST(Seeds, KeepTheirGoldenValues) {
  const Topology topology(
      {.world_size = 48, .tensor = 2, .pipeline = 3, .context = 2, .sharding = 2});
  EXPECT_TRUE((derive_seeds(42, Topology(), 0) ==
               Seeds{2400142502, 1756270093, 3077524279, 1422145554, 4051813773}));
  EXPECT_TRUE((derive_seeds(42, topology, 43) ==
               Seeds{3363126087, 549420112, 3516669426, 764217995, 3025048199}));
}

TEST(Seeds, FollowPaddleAndMegatronNumberForNumber) {
  const Topology paddle({8, 2, 2, 1, 1, {data, pipeline, sharding, context, tensor}});
  for (int rank = 0; rank < 8; ++rank) {
    EXPECT_EQ(derive_seeds(42, paddle, rank, "paddle").global_seed, 42U + rank / 2 * 2);
    EXPECT_EQ(derive_seeds(42, paddle, rank, "paddle").local_seed, 50U + rank);
  }
  const Topology all({.world_size = 72, .tensor = 2, .pipeline = 3, .context = 2, .sharding = 2});
  const int rank =
      all.rank_at({.pipeline = 2, .data = 1, .sharding = 1, .context = 1, .tensor = 1});
  // The offset is 2 * (1 + 2 * (2 + 3 * (1 + 3 * 1))) = 58.
  EXPECT_TRUE((derive_seeds(42, all, rank, "paddle") == Seeds{100, 173, 100, 242, 173}));
  EXPECT_TRUE((derive_seeds(42, all, rank, "megatron") == Seeds{242, 2961, 242, 242, 2961}));
  EXPECT_THAT(refusal([&] { derive_seeds(0xffffffff, all, 0, "megatron"); }), HasSubstr("limit"));
  EXPECT_THAT(refusal([&] { derive_seeds(1, all, 0, "jax"); }), HasSubstr("hash, paddle or"));
}

TEST(Tracker, SeedsInTwoSteps) {
  const SeedOptions second{.topology = Topology({.world_size = 2}), .rank = 1};
  const Seeds seeds = set_seed(42, second);
  EXPECT_EQ(generator()(), Generator(set_seed(42).init_seed)());
  EXPECT_TRUE(set_seed(42, second) == seeds);
  seed_per_rank();
  generator()();
  seed_per_rank();
  EXPECT_TRUE(generator() == Generator(seeds.global_seed, 0, 1));

  ::setenv("RANKWISE_SEED", "42", 1);
  EXPECT_TRUE(set_seed({}, second) == seeds);
  ::setenv("RANKWISE_SEED", "-1", 1);
  EXPECT_THAT(refusal([] { set_seed(); }), HasSubstr("RANKWISE_SEED"));
  ::unsetenv("RANKWISE_SEED");
}

TEST(Tracker, StreamsNestAndKeepTheirPlace) {
  const Seeds seeds = set_seed(1);
  add_rng_stream("experts", 77);
  Generator outer(seeds.init_seed), local(seeds.local_seed), experts(77);
  for (int round = 0; round < 3; ++round) {
    EXPECT_EQ(generator()(), outer());
    const auto scope = rng_state();
    EXPECT_EQ(generator()(), local());
    {
      const auto inner = rng_state("experts");
      EXPECT_EQ(generator()(), experts());
      const auto again = rng_state("local_seed");
      EXPECT_EQ(generator()(), local());
    }
    EXPECT_EQ(generator()(), local());
    EXPECT_THAT(refusal([] { set_seed(2); }), HasSubstr("inside rng_state"));
  }
  EXPECT_THAT(refusal([] { (void)rng_state("local"); }), HasSubstr("experts, global_seed"));
  EXPECT_THAT(refusal([] { add_rng_stream("experts", 1); }), HasSubstr("already"));
}

TEST(Tracker, StateRestoresEveryStreamOrNone) {
  const auto draw = [] {
    const std::uint32_t first = generator()();
    const auto scope = rng_state("experts");
    return std::pair(first, generator()());
  };
  set_seed(1);
  seed_per_rank();
  add_rng_stream("experts", 77);
  draw();
  const Config saved = Config::parse(rng_state_dict().dump());
  const auto expected = draw();
  set_seed(2);
  load_rng_state_dict(saved);

  Config bad = saved;
  EXPECT_THAT(refusal([&] { load_rng_state_dict(bad.set("seeds", 1)); }), HasSubstr("map"));
  EXPECT_THAT(refusal([&] { load_rng_state_dict(bad.set("version", 2)); }), HasSubstr("version 2"));
  EXPECT_EQ(draw(), expected);
}

// As version 1 wrote it. Every later release must read it.
TEST(Tracker, ReadsAStoredState) {
  load_rng_state_dict(Config::parse(R"({
    "version": 1, "seed": 42, "scheme": "hash", "per_rank": false,
    "seeds": {"init_seed": 1, "shard_seed": 2, "global_seed": 3, "random_seed": 4, "local_seed": 5},
    "default": {"seed": 1, "stream": 0, "position": 7},
    "streams": {"local_seed": {"seed": 5, "stream": 0, "position": 18446744073709551615}}})"));
  EXPECT_TRUE(generator() == Generator(1, 0, 7));
  seed_per_rank();
  EXPECT_TRUE(generator() == Generator(3));
  const auto scope = rng_state();
  EXPECT_TRUE(generator() == Generator(5, 0, ~std::uint64_t{0}));
}

TEST(Tracker, AResizeGivesEachRankAndStepFreshNumbers) {
  set_seed(1);
  seed_per_rank();
  const Config saved = rng_state_dict();
  const auto first_after = [&](int rank, std::uint64_t step) {
    set_seed(9, {.topology = Topology({.world_size = 3}), .rank = rank});
    reseed_after_resize(saved, step);
    return generator()();
  };
  const std::set firsts{generator()(), first_after(0, 10), first_after(1, 10), first_after(0, 20)};
  EXPECT_EQ(firsts.size(), 4U);
  EXPECT_TRUE(firsts.contains(first_after(1, 10)));
}

}  // namespace
}  // namespace rankwise
