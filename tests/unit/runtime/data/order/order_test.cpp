#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "data/order/mix.h"
#include "data/order/permutation.h"
#include "data/workers/feed.h"
#include "data/workers/handoff.h"
#include "support/errors.h"

namespace rankwise::data {
namespace {

using test::error_of;
using testing::ElementsAre;
using testing::HasSubstr;
using Indices = std::vector<std::uint64_t>;

Indices whole_order(std::uint64_t size, std::uint64_t seed, std::uint64_t epoch) {
  const Permutation permutation(size, combine(seed, epoch));
  Indices order(size);
  for (std::uint64_t i = 0; i < size; ++i) order[i] = permutation(i);
  return order;
}

/// Pearson's statistic against equal counts, in standard deviations from its mean.
double unevenness(const std::vector<int>& counts) {
  const auto cells = static_cast<double>(counts.size());
  const double expected = std::accumulate(counts.begin(), counts.end(), 0.0) / cells;
  double sum = 0;
  for (const int count : counts) sum += (count - expected) * (count - expected) / expected;
  return (sum - (cells - 1)) / std::sqrt(2 * (cells - 1));
}

constexpr double kTolerance = 4.5;

TEST(Permutation, IsABijection) {
  for (const std::uint64_t size : {1, 2, 3, 63, 64, 65, 1000, 4096, 4097, 70001}) {
    Indices order = whole_order(size, 5, size);
    std::ranges::sort(order);
    Indices all(size);
    std::iota(all.begin(), all.end(), 0);
    EXPECT_EQ(order, all) << size;
  }
}

TEST(Permutation, DrawsEveryOrderOfAFewSamplesEquallyOften) {
  for (const auto& [size, orders] : std::map<int, int>{{2, 2}, {3, 6}, {4, 24}, {5, 120}}) {
    std::map<Indices, int> seen;
    for (int epoch = 0; epoch < 6000; ++epoch) ++seen[whole_order(size, 0, epoch)];
    ASSERT_EQ(seen.size(), orders);
    std::vector<int> counts;
    counts.reserve(seen.size());
    for (const auto& [order, count] : seen) counts.push_back(count);
    EXPECT_LT(unevenness(counts), kTolerance) << size;
  }
}

TEST(Permutation, PlacesNeighboursIndependently) {
  constexpr std::uint64_t kBins = 16;
  for (const std::uint64_t size : {1ULL << 13, 48'000ULL, 1'000'000'000ULL, 1ULL << 50}) {
    std::vector<int> across_seeds(kBins * kBins), along_one_order(kBins * kBins);
    const auto cell = [size](const Permutation& order, std::uint64_t position) {
      return order(position) / (size / kBins) * kBins + order(position + 1) % kBins;
    };
    for (int seed = 0; seed < 20'000; ++seed) ++across_seeds[cell({size, combine(seed, 0)}, 0)];
    for (int i = 0; i < 4000; ++i) ++along_one_order[cell({size, combine(0, 0)}, 2 * i)];
    EXPECT_LT(unevenness(across_seeds), kTolerance) << size;
    EXPECT_LT(unevenness(along_one_order), kTolerance) << size;
  }
}

TEST(Permutation, HasNoFavouriteDistanceBetweenTwoSamples) {
  for (const std::uint64_t size : {7, 33, 64, 128, 500}) {
    for (const std::uint64_t other : {1, 4}) {
      std::vector<int> distances(size - 1);
      for (int seed = 0; seed < 20'000; ++seed) {
        const Permutation order(size, combine(seed, 3));
        ++distances[(order(0) + size - order(other)) % size - 1];
      }
      EXPECT_LT(unevenness(distances), kTolerance) << size;
    }
  }
}

TEST(Permutation, IsAsOftenOddAsEven) {
  std::vector<int> parities(2);
  for (int seed = 0; seed < 400; ++seed) {
    Indices order = whole_order(64, seed, 0);
    int swaps = 0;
    for (std::size_t i = 0; i < order.size(); ++i) {
      for (; order[i] != i; ++swaps) std::swap(order[i], order[order[i]]);
    }
    ++parities[swaps % 2];
  }
  EXPECT_LT(unevenness(parities), kTolerance);
}

// Checkpoints in the wild depend on these.
TEST(Golden, OrderAndRandomnessNeverChange) {
  const auto first = [](std::uint64_t size, std::uint64_t seed, std::uint64_t epoch) {
    const Plan plan({.dataset_size = size, .batch_size = 5, .shuffle = true});
    return plan.task(seed, epoch, *plan.round_at(0)).indices;
  };
  EXPECT_THAT(first(10, 0, 0), ElementsAre(1, 8, 9, 2, 3));
  EXPECT_THAT(first(60'000, 42, 1), ElementsAre(50415, 25238, 12877, 32547, 55316));
  EXPECT_THAT(first(1'000'000'000'000, 7, 3),
              ElementsAre(55424769382, 479630449701, 947684065964, 677891748816, 205305257701));
  const Indices indices{4, 2};
  const BatchRequest request{.indices = indices, .seed = 42, .epoch = 1};
  EXPECT_EQ(request.sample_generator(4)(), 198482565U);
  EXPECT_EQ(request.batch_generator()(), 71725559U);
}

constexpr const char* kStoredState =
    R"({"dataset_size":1000,"epoch":3,"samples":640,"seed":42,"shuffle":true,"version":1})";

TEST(Golden, AStateOfVersionOneLoads) {
  Cursor cursor({1000, true, 42});
  cursor.load_state_dict(Config::parse(kStoredState));
  EXPECT_EQ(cursor.epoch(), 3);
  EXPECT_EQ(cursor.samples(), 640);
  EXPECT_EQ(cursor.state_dict(),
            Config::parse(kStoredState).set("version", 2).set("upgraded_in", 3));
  EXPECT_THAT((Indices{cursor.blend_turn(3), cursor.blend_turn(5)}), ElementsAre(0, 2));
}

TEST(Cursor, RefusesAStateThatDoesNotFitAndStaysWhereItWas) {
  Cursor cursor({1000, true, 42});
  const auto error_with = [&](const char* key, const Config& value) {
    return error_of<ConfigError>(
        [&] { cursor.load_state_dict(Config::parse(kStoredState).set(key, value)); });
  };
  EXPECT_THAT(error_with("dataset_size", 999), HasSubstr("is 999, but this loader's is 1000"));
  EXPECT_THAT(error_with("seed", 1), HasSubstr("seed is 1, but this loader's is 42"));
  EXPECT_THAT(error_with("shuffle", false), HasSubstr("shuffle"));
  EXPECT_THAT(error_with("version", 3), HasSubstr("version is 3"));
  EXPECT_THAT(error_with("samples", -1), HasSubstr("samples"));
  EXPECT_THAT(error_with("epoch", "3"), HasSubstr("epoch"));
  EXPECT_THAT(error_with("epoch", ~0ULL), HasSubstr("epoch"));
  EXPECT_THAT(error_of<ConfigError>([&] { cursor.load_state_dict(7); }), HasSubstr("loader state"));
  EXPECT_EQ(cursor.state_dict(), Cursor({1000, true, 42}).state_dict());
}

TEST(Cursor, EachIterationStartsTheNextEpochUnlessOneWasChosen) {
  Cursor cursor({1000, true, 42});
  Loop loop;
  const auto start = [&] {
    loop = cursor.start_epoch();
    return Indices{cursor.epoch(), cursor.samples()};
  };
  EXPECT_THAT(start(), ElementsAre(0, 0));
  cursor.deliver(8);
  EXPECT_THAT(start(), ElementsAre(1, 0));
  cursor.deliver(8);
  cursor.set_epoch(1);
  EXPECT_THAT(start(), ElementsAre(1, 0));
  cursor.load_state_dict(Config::parse(kStoredState));
  cursor.set_epoch(3);
  EXPECT_THAT(start(), ElementsAre(3, 640));
  cursor.load_state_dict(Config::parse(kStoredState));
  cursor.set_epoch(4);
  EXPECT_THAT(start(), ElementsAre(4, 0));
}

struct NoArrays final : Producer {
  void produce(const Task&, std::atomic<std::uint64_t>&, ArrayWriter&) override {}
};

struct Replica {
  Replica(const PlanOptions& options, std::uint64_t seed)
      : cursor({options.dataset_size, options.shuffle, seed}),
        feed(Plan(options), cursor, *pipeline) {}

  Cursor cursor;
  Loop loop;
  std::unique_ptr<Pipeline> pipeline = inline_pipeline(std::make_unique<NoArrays>());
  Feed feed;
};

/// Runs all replicas of a job in step, from a state.
class Job {
 public:
  Job(PlanOptions options, std::uint64_t seed, int replicas, const Config& state) {
    for (int replica = 0; replica < replicas; ++replica) {
      options.shard = {replica, replicas};
      replicas_.push_back(std::make_unique<Replica>(options, seed));
      if (!state.is_null()) replicas_.back()->cursor.load_state_dict(state);
    }
  }

  Config state() const { return replicas_[0]->cursor.state_dict(); }

  /// The real samples of the next step. Nothing if the epoch turns out to have no more.
  Indices step() {
    Indices samples;
    std::size_t batches = 0;
    for (const auto& replica : replicas_) {
      if (!replica->cursor.iterating()) {
        replica->loop = replica->cursor.start_epoch();
        replica->feed.seek();
      }
      if (const std::optional<Batch> batch = replica->feed.next()) {
        std::copy_n(batch->indices().begin(), batch->valid(), std::back_inserter(samples));
        ++batches;
      }
      EXPECT_EQ(replica->cursor.state_dict(), state());
    }
    EXPECT_TRUE(batches == 0 || batches == replicas_.size());
    return samples;
  }

 private:
  std::vector<std::unique_ptr<Replica>> replicas_;
};

TEST(Resume, StepsAreTheSameAtAnyWorldSizeAndSavePoint) {
  constexpr int kGlobalBatch = 12;
  constexpr int kDivisors[] = {1, 2, 3, 4, 6, 12};
  Generator rng(1);
  for (int trial = 0; trial < 60; ++trial) {
    PlanOptions options{
        .dataset_size = 1 + rng.below(70), .shuffle = true, .drop_last = rng.below(2) == 0};
    const std::uint64_t seed = rng.next64();
    Config state;
    std::optional<Job> job;
    for (int epoch = 0; epoch < 3; ++epoch) {
      const Indices model = whole_order(options.dataset_size, seed, epoch);
      for (std::size_t first = 0; first < model.size(); first += kGlobalBatch) {
        const std::size_t count = std::min<std::size_t>(kGlobalBatch, model.size() - first);
        if (options.drop_last && count < kGlobalBatch) break;
        if (!job || rng.below(3) == 0) {
          const int replicas = kDivisors[rng.below(std::size(kDivisors))];
          options.batch_size = kGlobalBatch / replicas;
          job.emplace(options, seed, replicas, state);
        }
        ASSERT_EQ(job->step(), Indices(&model[first], &model[first] + count)) << trial;
        state = Config::parse(job->state().dump());
      }
    }
  }
}

TEST(Resume, OptimizerStepsAreTheSameAtAnyWorldSizeAndBatchSize) {
  constexpr int kGlobalBatch = 24;
  constexpr std::pair<int, int> kShapes[] = {{1, 24}, {1, 1}, {2, 3}, {3, 4}, {4, 2}, {6, 4}};
  Generator rng(3);
  for (int trial = 0; trial < 100; ++trial) {
    PlanOptions options{.dataset_size = 1 + rng.below(100),
                        .global_batch_size = kGlobalBatch,
                        .shuffle = true,
                        .drop_last = rng.below(2) == 0};
    Config state;
    const Indices model = whole_order(options.dataset_size, trial, 0);
    for (std::size_t first = 0; first < model.size(); first += kGlobalBatch) {
      const std::size_t count = std::min<std::size_t>(kGlobalBatch, model.size() - first);
      if (options.drop_last && count < kGlobalBatch) break;
      const auto [replicas, batch_size] = kShapes[rng.below(std::size(kShapes))];
      options.batch_size = batch_size;
      Job job(options, trial, replicas, state);
      Indices step;
      for (int i = 0; i < kGlobalBatch / replicas / batch_size; ++i) {
        ASSERT_EQ(job.state().get<int>("epoch"), 0) << trial;
        std::ranges::copy(job.step(), std::back_inserter(step));
      }
      ASSERT_EQ(step, Indices(&model[first], &model[first] + count)) << trial;
      state = job.state();
    }
    EXPECT_TRUE(state.is_null() || state.get<int>("epoch") == 1) << trial;
  }
}

TEST(Resume, NoSampleIsLostOrRepeatedWhenTheBatchSizeChanges) {
  Generator rng(2);
  for (int trial = 0; trial < 60; ++trial) {
    PlanOptions options{.dataset_size = 1 + rng.below(90), .shuffle = true};
    const std::uint64_t seed = rng.next64();
    Config state;
    for (int epoch = 0; epoch < 2; ++epoch) {
      Indices seen;
      do {
        options.batch_size = static_cast<std::int64_t>(1 + rng.below(7));
        Job job(options, seed, static_cast<int>(1 + rng.below(4)), state);
        std::ranges::copy(job.step(), std::back_inserter(seen));
        state = job.state();
      } while (state.get<int>("epoch") == epoch);
      ASSERT_EQ(seen, whole_order(options.dataset_size, seed, epoch)) << trial;
      EXPECT_EQ(state.get<int>("samples"), 0);
    }
  }
}

TEST(Resume, AnEpochWithNoStepLeftEndsAtOnce) {
  Job job({.dataset_size = 1000, .batch_size = 400, .shuffle = true, .drop_last = true}, 42, 1,
          Config::parse(kStoredState));
  EXPECT_THAT(job.step(), ElementsAre());
  EXPECT_EQ(job.state().get<int>("epoch"), 4);
  EXPECT_EQ(job.step().size(), 400);
  EXPECT_THAT(Job({.dataset_size = 0}, 0, 2, {}).step(), ElementsAre());
}

TEST(Handoff, CopiesExactlyAtEveryAlignment) {
  std::vector<std::byte> source(300);
  for (std::size_t i = 0; i < source.size(); ++i) source[i] = static_cast<std::byte>(1 + i % 251);
  for (std::size_t offset = 0; offset < 64; ++offset) {
    for (const std::size_t size : {0, 1, 63, 64, 65, 128, 300}) {
      std::vector<std::byte> target(400), expected(400);
      copy_for_another_core({source.data(), size}, &target[offset]);
      std::copy_n(source.data(), size, &expected[offset]);
      ASSERT_EQ(target, expected) << offset << " " << size;
    }
  }
}

TEST(Plan, SplitsTheLastStepEvenlyAndPadsOnlyAnEmptyBatch) {
  const auto last = [](Shard shard, std::uint64_t size, std::uint64_t position) {
    const Plan plan({.dataset_size = size, .batch_size = 4, .shard = shard});
    const Task task = plan.task(0, 0, *plan.round_at(position));
    return std::pair(task.indices, task.valid);
  };
  using testing::Pair;
  EXPECT_THAT(last({0, 1}, 21, 20), Pair(ElementsAre(20), 1));
  EXPECT_THAT(last({0, 2}, 21, 16), Pair(ElementsAre(16, 17, 18), 3));
  EXPECT_THAT(last({1, 2}, 21, 16), Pair(ElementsAre(19, 20), 2));
  EXPECT_THAT(last({1, 3}, 2, 0), Pair(ElementsAre(1), 1));
  EXPECT_THAT(last({2, 3}, 2, 0), Pair(ElementsAre(0), 0));
}

TEST(Plan, RefusesAGlobalBatchSizeThatItCannotMake) {
  const PlanOptions options{.batch_size = 4, .global_batch_size = 32, .shard = {0, 3}};
  EXPECT_THAT(error_of<ConfigError>([&] { return Plan(options); }),
              HasSubstr("32, which is no multiple of batch_size 4 x 3 replicas"));
}

}  // namespace
}  // namespace rankwise::data
