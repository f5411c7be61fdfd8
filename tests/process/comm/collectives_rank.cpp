// One suite for both back ends. test_collectives.py runs it on every rank.
#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <numeric>
#include <thread>

#include "placed.h"
#include "rankwise/generator.h"
#include "support/errors.h"

namespace rankwise {
namespace {

using test::error_of;
using test::Placed;
using testing::HasSubstr;

// Large enough for Gloo to split it, and a multiple of no group's size.
constexpr std::size_t kLarge = 700'001;

template <class T>
std::vector<T> values_of(int rank, std::size_t count) {
  std::vector<T> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = static_cast<T>(1 + (i + rank) % 3);
  return values;
}

template <class T>
std::vector<T> reduced(const std::vector<int>& ranks, Reduce reduce, std::size_t count) {
  std::vector<T> result = values_of<T>(ranks[0], count);
  for (std::size_t member = 1; member < ranks.size(); ++member) {
    const std::vector<T> next = values_of<T>(ranks[member], count);
    for (std::size_t i = 0; i < count; ++i) {
      if (reduce == Reduce::sum || reduce == Reduce::mean) result[i] += next[i];
      if (reduce == Reduce::product) result[i] *= next[i];
      if (reduce == Reduce::min) result[i] = std::min(result[i], next[i]);
      if (reduce == Reduce::max) result[i] = std::max(result[i], next[i]);
    }
  }
  if (reduce == Reduce::mean) {
    for (T& value : result) value /= static_cast<T>(ranks.size());
  }
  return result;
}

class Collectives : public testing::TestWithParam<bool> {
 protected:
  static void SetUpTestSuite() { shared = std::make_unique<Communicator>(ProcessState()); }
  static void TearDownTestSuite() { shared.reset(); }
  void SetUp() override {
    if (GetParam() && world.backend() != "nccl") GTEST_SKIP() << "GPU memory needs nccl";
  }

  template <class T>
  static Placed<T> place(std::vector<T> values) {
    return {std::move(values), GetParam()};
  }

  template <class T>
  static void check_reductions(Communicator& comm, Reduce reduce, std::size_t count) {
    SCOPED_TRACE(testing::Message() << name_of(dtype_of<T>()) << " x " << count << ", reduction "
                                    << static_cast<int>(reduce));
    const int me = comm.ranks()[comm.rank()];
    auto values = place(values_of<T>(me, count));
    comm.all_reduce(values.span(), reduce);
    EXPECT_TRUE(values.read() == reduced<T>(comm.ranks(), reduce, count));

    const std::size_t part = count / comm.size();
    const std::vector<T> whole = reduced<T>(comm.ranks(), reduce, part * comm.size());
    auto all = place(values_of<T>(me, whole.size()));
    auto mine = place(std::vector<T>(part));
    comm.reduce_scatter(all.span(), mine.span(), reduce);
    EXPECT_TRUE(
        std::ranges::equal(mine.read(), std::span(whole).subspan(comm.rank() * part, part)));
    EXPECT_TRUE(all.read() == values_of<T>(me, whole.size()));
  }

  static inline std::unique_ptr<Communicator> shared;
  Communicator& world = *shared;
  ProcessState state;
};

INSTANTIATE_TEST_SUITE_P(On, Collectives, testing::Bool(),
                         [](const auto& info) { return info.param ? "Gpu" : "Host"; });

TEST_P(Collectives, ReduceEveryTypeAndSize) {
  for (const Reduce reduce : {Reduce::sum, Reduce::product, Reduce::min, Reduce::max}) {
    check_reductions<std::int8_t>(world, reduce, 37);
    check_reductions<std::uint8_t>(world, reduce, 37);
    check_reductions<std::int32_t>(world, reduce, 37);
    check_reductions<std::uint32_t>(world, reduce, 37);
    check_reductions<std::int64_t>(world, reduce, 37);
    check_reductions<std::uint64_t>(world, reduce, 37);
    check_reductions<double>(world, reduce, 37);
  }
  for (const std::size_t count :
       {std::size_t{0}, std::size_t{1}, std::size_t{5}, std::size_t{100'003}, kLarge}) {
    check_reductions<float>(world, Reduce::mean, count);
  }
}

TEST_P(Collectives, ReduceHalfPrecisionAndBool) {
  // The bits of 1.0 and 4.0, for a world of one rank or four.
  for (const auto& [type, one, four] :
       {std::tuple{DType::float16, 0x3c00, 0x4400}, std::tuple{DType::bfloat16, 0x3f80, 0x4080}}) {
    auto values = place(std::vector<std::uint16_t>(9, one));
    world.all_reduce({values.span().data(), 9, type});
    EXPECT_THAT(values.read(), testing::Each(world.size() == 4 ? four : one));
    world.all_reduce({values.span().data(), 9, type}, Reduce::mean);
    EXPECT_THAT(values.read(), testing::Each(world.size() == 4 ? four : one));
  }
  auto flags = place(std::vector<std::uint8_t>{state.is_last_process(), 0});
  world.all_reduce({flags.span().data(), 2, DType::boolean}, Reduce::max);
  EXPECT_THAT(flags.read(), testing::ElementsAre(1, 0));
}

TEST_P(Collectives, RoundingIsTheSameOnEveryRankAndEveryTime) {
  Generator rng(7, state.rank());
  std::vector<float> noise(10'007);
  for (float& value : noise) value = static_cast<float>(rng.normal());
  auto first = place(noise);
  auto second = place(noise);
  world.all_reduce(first.span());
  world.all_reduce(second.span());
  world.broadcast(second.span());
  EXPECT_TRUE(first.read() == second.read());
}

TEST_P(Collectives, BroadcastFromEveryRoot) {
  for (int root = 0; root < world.size(); ++root) {
    auto values = place(std::vector<std::int16_t>(1001, static_cast<std::int16_t>(state.rank())));
    world.broadcast(values.span(), root);
    EXPECT_THAT(values.read(), testing::Each(root));
  }
}

TEST_P(Collectives, GatherAndScatterAlsoInPlace) {
  std::vector<int> expected(3 * world.size());
  std::iota(expected.begin(), expected.end(), 0);
  const int first = 3 * world.rank();
  auto mine = place(std::vector{first, first + 1, first + 2});
  auto all = place(std::vector<int>(expected.size()));
  world.all_gather(mine.span(), all.span());
  EXPECT_EQ(all.read(), expected);

  const auto own_part = all.span().subspan(first, 3);
  world.reduce_scatter(all.span(), own_part);
  world.all_gather(own_part, all.span());
  for (int& value : expected) value *= world.size();
  EXPECT_EQ(all.read(), expected);
}

TEST_P(Collectives, ManyCallsQueueOnAStream) {
  std::optional<cuda::SideStream> stream;
  if (GetParam()) stream.emplace();
  auto values = place(std::vector<std::uint64_t>{1});
  std::uint64_t expected = 1;
  for (int call = 0; call < 200; ++call) {
    world.all_reduce(values.span(), call % 8 == 0 ? Reduce::sum : Reduce::max,
                     stream ? stream->get() : nullptr);
    if (call % 8 == 0) expected *= world.size();
  }
  world.synchronize();
  EXPECT_EQ(values.read()[0], expected);
}

TEST_P(Collectives, GroupsReduceApart) {
  const Topology& topology = state.topology();
  for (const Axis axis : {Axis::tensor, Axis::data, Axis::pipeline}) {
    Communicator group(state, {axis});
    EXPECT_EQ(group.ranks(), topology.group(state.rank(), {axis}));
    EXPECT_EQ(group.rank(), topology.coordinates(state.rank())[axis]);
    check_reductions<float>(group, Reduce::sum, 11);
    auto owner = place(std::vector{state.rank()});
    group.broadcast(owner.span(), group.size() - 1);
    EXPECT_EQ(owner.read()[0], group.ranks().back());
  }
}

TEST_P(Collectives, BarrierWaitsForASlowRank) {
  const auto mark = std::filesystem::path(std::getenv("SCRATCH")) / std::to_string(GetParam());
  if (state.is_last_process()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    std::ofstream(mark).put('x');
  }
  world.barrier();
  EXPECT_TRUE(std::filesystem::exists(mark));
}

TEST_P(Collectives, BadArgumentsSendNothing) {
  const auto refusal = [](auto call) { return error_of<ConfigError>(call); };
  auto placed = place(std::vector<int>(8));
  const std::span<int> ints = placed.span();
  const auto part = ints.first(1);
  EXPECT_THAT(refusal([&] { world.all_reduce(ints, Reduce::mean); }), HasSubstr("floating"));
  EXPECT_THAT(refusal([&] { world.all_reduce({ints.data(), 2, DType::int16}); }), HasSubstr("16"));
  EXPECT_THAT(refusal([&] { world.all_reduce({nullptr, 2, DType::int8}); }), HasSubstr("null"));
  EXPECT_THAT(refusal([&] { world.broadcast(ints, world.size()); }), HasSubstr("root"));
  EXPECT_THAT(refusal([&] { world.all_gather(part, ints.subspan(1)); }), HasSubstr("got 7"));
  EXPECT_THAT(refusal([&] { world.reduce_scatter(ints, {ints.data(), 2, DType::float32}); }),
              HasSubstr("the type float32"));
  EXPECT_THAT(refusal([&] {
                world.all_gather(ints.subspan(world.rank() == 0 ? 1 : 0, 2),
                                 ints.first(2 * world.size()));
              }),
              HasSubstr("overlap"));
  EXPECT_THAT(refusal([&] { world.all_reduce({ints.data(), 2, DType::boolean}); }),
              HasSubstr("only min and max"));
  if (std::vector<int> host(world.size()); GetParam()) {
    EXPECT_THAT(refusal([&] { world.all_gather(part, host); }), HasSubstr("on a GPU"));
  }
  check_reductions<int>(world, Reduce::sum, 4);
}

}  // namespace
}  // namespace rankwise
