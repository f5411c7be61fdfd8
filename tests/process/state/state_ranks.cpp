// Four ranks on two nodes run these tests together, in order, in a folder that they share.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <csignal>
#include <fstream>
#include <list>
#include <thread>

#include "rankwise/checkpoints.h"
#include "rankwise/process_state.h"
#include "rankwise/seeds.h"
#include "state/rendezvous.h"
#include "support/errors.h"

namespace rankwise {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using test::error_of;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Together : public ::testing::Test {
 protected:
  void write_slowly(const std::string& name) const {
    std::this_thread::sleep_for(200ms);
    std::ofstream(folder_ / name) << "done";
  }

  const ProcessState state_;
  const int rank_ = state_.rank();
  const fs::path folder_ = std::getenv("SHARED_FOLDER");
};

TEST_F(Together, ABarrierWaitsForTheSlowest) {
  if (rank_ == 0) write_slowly("barrier");
  state_.wait_for_everyone();
  EXPECT_TRUE(fs::exists(folder_ / "barrier"));
}

TEST_F(Together, TheMainProcessGoesFirst) {
  state_.main_process_first([&] {
    if (rank_ == 0) write_slowly("main");
    EXPECT_TRUE(fs::exists(folder_ / "main"));
  });
  state_.local_main_process_first([&] {
    const std::string name = "node-" + std::to_string(state_.node_rank());
    if (state_.is_local_main_process()) write_slowly(name);
    EXPECT_TRUE(fs::exists(folder_ / name));
  });
}

TEST_F(Together, TheFirstRanksErrorReachesTheWaiters) {
  const auto enter = [&] { state_.main_process_first([] { throw std::domain_error("no data"); }); };
  if (rank_ == 0) {
    EXPECT_THROW(enter(), std::domain_error);
  } else {
    EXPECT_EQ(error_of<PeerError>(enter), "rank 0 failed in main_process_first: no data");
  }
}

TEST_F(Together, ValuesCrossUnchanged) {
  const Config value{{"big", ~std::uint64_t{0}},
                     {"raw", std::string("\xff\0z", 3)},
                     {"list", Config::List{-1, true, nullptr, 2.5, Config::Map{}}}};
  EXPECT_EQ(state_.broadcast(rank_ == 3 ? value : Config(), 3), value);
  EXPECT_TRUE(std::isnan(state_.broadcast(std::nan("")).as<double>()));
  EXPECT_THAT(state_.all_gather(rank_), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(state_.all_gather_bytes(std::string(rank_, 'x')), ElementsAre("", "x", "xx", "xxx"));
  EXPECT_THROW(state_.broadcast(1, 4), ConfigError);
  Config deep;
  for (int depth = 0; depth < 65; ++depth) deep = Config{{"in", deep}};
  EXPECT_THAT(error_of<ConfigError>([&] { state_.all_gather(deep); }), HasSubstr("64 deep"));
}

TEST_F(Together, GroupsExchangeTheirAddresses) {
  const std::vector<int> group = {rank_ % 2, (rank_ % 2) + 2};
  const std::string ours = own_address() + "/" + std::to_string(rank_ % 2);
  EXPECT_THAT(exchange("addresses", group, ours, 60s), ElementsAre(ours, ours));
  EXPECT_THROW(exchange("addresses", {(rank_ + 1) % 4}, "", 60s), ConfigError);
}

TEST_F(Together, WrappersRunOnOneRank) {
  const auto twice = [](int number) { return 2 * number; };
  const auto only = [](bool chosen) { return chosen ? std::optional(4) : std::nullopt; };
  EXPECT_EQ(state_.on_main_process(twice)(2), only(rank_ == 0));
  EXPECT_EQ(state_.on_local_main_process(twice)(2), only(rank_ % 2 == 0));
  EXPECT_EQ(state_.on_last_process(twice)(2), only(rank_ == 3));
  EXPECT_EQ(state_.on_local_process(twice, 1)(2), only(rank_ % 2 == 1));
  bool ran = false;
  state_.on_process([&] { ran = true; }, 2)();
  EXPECT_EQ(ran, rank_ == 2);
  EXPECT_THROW(state_.on_process(twice, 4), ConfigError);
  state_.print("printed by rank", rank_);
}

TEST_F(Together, PaddingCanBeToldFromData) {
  const std::vector<std::vector<int>> padded = {{1, 2}, {3, 5}, {4, 5}, {5, 5}};
  const Piece<int> piece = state_.split_between_processes(std::list{1, 2, 3, 4, 5}, true);
  EXPECT_EQ(piece.items, padded[rank_]);
  EXPECT_EQ(piece.valid, rank_ == 0 ? 2 : 1);
  EXPECT_TRUE(state_.split_between_processes(std::vector<int>(), true).items.empty());
}

TEST_F(Together, EachRankResumesItsOwnGenerator) {
  seed_per_rank();
  Checkpoints(folder_ / "checkpoints").save(3, [&](const fs::path& folder) {
    if (rank_ == 3) std::this_thread::sleep_for(200ms);
    std::ofstream(folder / std::to_string(rank_)) << "shard";
  });
  const std::uint64_t next = generator().next64();
  EXPECT_TRUE(fs::exists(Checkpoints(folder_ / "checkpoints").resume().value().path / "3"));
  EXPECT_EQ(generator().next64(), next);
}

TEST_F(Together, OneRanksSigtermStopsAll) {
  EXPECT_FALSE(state_.should_stop());
  if (rank_ == 2) std::raise(SIGTERM);
  EXPECT_TRUE(state_.should_stop());
  EXPECT_TRUE(state_.should_stop());
}

}  // namespace
}  // namespace rankwise
