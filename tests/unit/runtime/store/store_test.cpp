#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <random>

#include "net/codec.h"
#include "net/socket.h"
#include "store/client.h"
#include "store/server.h"
#include "support/errors.h"

namespace rankwise::store {
namespace {

using namespace std::chrono_literals;
using test::error_of;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr auto kLong = 60s;

/// Rounds with the last answer that each rank got.
struct Table {
  explicit Table(int world_size)
      : heard(world_size), rounds(world_size, [this](int rank, const Message& message) {
          const Reply reply = decode_reply(*message);
          heard[rank].emplace_back(reply.status, reply.body);
        }) {}

  std::vector<std::vector<std::pair<Status, std::string>>> heard;
  Rounds rounds;
};

auto answer(Status status, const std::string& part) {
  return ::testing::Pair(status, HasSubstr(part));
}

/// A value that costs no memory. With PROT_NONE, reading it ends the test.
class Zeros {
 public:
  Zeros(std::size_t size, int protection)
      : size_(size), data_(::mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {}
  Zeros(const Zeros&) = delete;
  Zeros& operator=(const Zeros&) = delete;
  ~Zeros() { ::munmap(data_, size_); }

  std::string_view view() const { return {static_cast<const char*>(data_), size_}; }

 private:
  std::size_t size_;
  void* data_;
};

rlim_t mapped_bytes() {
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * ::getpagesize();
}

/// While this lives, the process can map only `spare` bytes more.
class MemoryCap {
 public:
  explicit MemoryCap(rlim_t spare) {
    ::getrlimit(RLIMIT_AS, &before_);
    const rlimit capped{mapped_bytes() + spare, before_.rlim_max};
    EXPECT_EQ(::setrlimit(RLIMIT_AS, &capped), 0);
  }
  MemoryCap(const MemoryCap&) = delete;
  MemoryCap& operator=(const MemoryCap&) = delete;
  ~MemoryCap() { ::setrlimit(RLIMIT_AS, &before_); }

 private:
  rlimit before_{};
};

TEST(Rounds, RanksAreDescribedAsRanges) {
  EXPECT_EQ(describe_ranks({3}), "rank 3");
  EXPECT_EQ(describe_ranks({1, 2, 4, 5, 6, 9}), "ranks 1, 2, 4-6, 9");
  std::vector<int> many(5000);
  std::ranges::generate(many, [rank = 0]() mutable { return rank += 2; });
  EXPECT_THAT(describe_ranks(many), ::testing::MatchesRegex("ranks 2, 4, .{150,250} more"));
}

TEST(Rounds, SendsEachRankOnlyWhatItWantsOrIsDealt) {
  Table table(3);
  for (const int rank : {0, 1, 2})
    table.rounds.handle(rank, {Verb::gather, {}, "collect", "v", rank == 0});
  const std::string_view one = "one", two = "two";
  const std::string hands = pack(one, std::string_view(), two), too_few = pack(one, two);
  for (const int rank : {2, 0, 1}) {
    table.rounds.handle(rank, {Verb::deal, {.sequence = 1}, "deal", rank == 0 ? hands : ""});
    table.rounds.handle(rank, {Verb::deal, {.sequence = 2}, "deal", rank == 0 ? too_few : ""});
  }
  using ::testing::Pair;
  const auto nothing = Pair(Status::done, "");
  const auto refusal = answer(Status::misused, "too few values");
  EXPECT_THAT(table.heard[0],
              ElementsAre(answer(Status::done, "v"), Pair(Status::done, "one"), refusal));
  EXPECT_THAT(table.heard[1], ElementsAre(nothing, nothing, refusal));
  EXPECT_THAT(table.heard[2], ElementsAre(nothing, Pair(Status::done, "two"), refusal));
}

TEST(Rounds, ALateRankHearsOfTheTimeoutAndAllStayInStep) {
  Table table(4);
  table.rounds.handle(1, {Verb::pick, {}, "barrier"});
  table.rounds.handle(1, {Verb::give_up, {}});
  for (const int rank : {0, 2, 3}) table.rounds.handle(rank, {Verb::pick, {}, "barrier"});
  for (const int rank : {3, 2, 1, 0}) {
    table.rounds.handle(rank, {Verb::pick, {.sequence = 1}, "next", rank == 2 ? "two" : ""});
  }
  EXPECT_THAT(table.heard,
              ::testing::Each(ElementsAre(answer(Status::timed_out, "ranks 0, 2, 3 did not arrive"),
                                          answer(Status::done, "two"))));
}

TEST(Rounds, OnlyThoseWhoWaitForAWorkingRankAreToldToWait) {
  Table table(4);
  table.rounds.handle(0, {Verb::gather, {{0, 1}}, "left"});
  table.rounds.handle(2, {Verb::gather, {{2, 3}}, "right"});
  table.rounds.handle(3, {Verb::working});
  EXPECT_TRUE(table.heard[0].empty());
  EXPECT_THAT(table.heard[2], ElementsAre(answer(Status::keep_waiting, "")));
  EXPECT_TRUE(table.rounds.needed_without_host());
  table.rounds.handle(3, {Verb::gather, {{2, 3}}, "right"});
  EXPECT_FALSE(table.rounds.needed_without_host());
}

TEST(Rounds, ImpossibleRequestsAreRefused) {
  Table table(3);
  for (const std::vector<int>& members : {std::vector{0, 3}, {0, -1}, {0, 0}, {1, 2}}) {
    EXPECT_THROW(table.rounds.handle(0, {Verb::gather, {members}}), PeerError);
  }
  table.rounds.handle(0, {Verb::pick});
  EXPECT_THROW(table.rounds.handle(0, {Verb::pick}), PeerError);
}

TEST(Rounds, UnfinishedRoundsAreLimited) {
  Rounds rounds(2, [](int, const Message&) {});
  std::uint64_t sequence = 0;
  while (sequence < Rounds::kMaxOpenRounds) rounds.handle(0, {Verb::pick, {{}, sequence++}});
  EXPECT_THAT(error_of<PeerError>([&] { rounds.handle(0, {Verb::pick, {{}, sequence}}); }),
              HasSubstr("more than 65536 collectives"));
}

TEST(Rounds, AGatherOverTheLimitInSumIsRefusedUnread) {
  const Zeros unreadable(kMaxValueBytes, PROT_NONE);
  Table table(3);
  table.rounds.handle(0, {Verb::gather, {}, "all_gather", "x"});
  table.rounds.handle(1, {Verb::gather, {}, "all_gather", unreadable.view()});
  table.rounds.handle(2, {Verb::gather, {}, "all_gather", unreadable.view()});
  EXPECT_THAT(table.heard, ::testing::Each(ElementsAre(answer(
                               Status::misused, "all_gather are over the limit of 1073741824"))));
}

TEST(Rounds, LackOfMemoryFailsTheRoundForAllAndNoOther) {
  if (mapped_bytes() > rlim_t{1} << 40) GTEST_SKIP() << "a sanitizer aborts when memory runs out";
  const Zeros large(128 << 20, PROT_READ);
  // Too little to keep the value, and then too little to make the answer.
  for (const rlim_t spare_mib : {32, 160}) {
    Table table(2);
    const MemoryCap cap(spare_mib << 20);
    table.rounds.handle(1, {Verb::gather, {}, "all_gather", large.view()});
    table.rounds.handle(0, {Verb::gather, {}, "all_gather"});
    for (const int rank : {0, 1}) table.rounds.handle(rank, {Verb::pick, {{}, 1}, "next", "x"});
    EXPECT_THAT(table.heard,
                ::testing::Each(ElementsAre(
                    answer(Status::peer_failed, "rank 0 has no memory for its 134217728 bytes"),
                    answer(Status::done, "x"))));
  }
}

TEST(Rounds, EveryArrivalIsAnsweredOnceWhateverHappens) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const int size = 2 + static_cast<int>(random() % 5);
    Table table(size);
    std::vector<std::uint64_t> made(size);
    std::vector<bool> gone(size);
    for (int event = 0; event < 100; ++event) {
      const int rank = static_cast<int>(random() % size);
      const auto dice = random() % 100;
      if (gone[rank]) continue;
      if (dice == 0) {
        table.rounds.rank_left(rank);
        gone[rank] = true;
      } else if (table.heard[rank].size() == made[rank]) {
        const Verb verb = dice < 5 ? Verb::fail : Verb::pick;
        table.rounds.handle(rank, {verb, {.sequence = made[rank]++}, dice > 95 ? "other" : "call"});
      } else if (dice < 10) {
        table.rounds.handle(rank, {Verb::give_up, {.sequence = made[rank] - 1}});
      }
    }
    const std::uint64_t everyone_made = std::ranges::min(made);
    for (int rank = 0; rank < size; ++rank) {
      ASSERT_LE(table.heard[rank].size(), made[rank]);
      ASSERT_GE(table.heard[rank].size(), everyone_made);
      for (std::uint64_t i = 0; i < everyone_made; ++i) {
        ASSERT_EQ(table.heard[rank][i], table.heard[0][i]) << "trial " << trial;
      }
    }
  }
}

class Store : public ::testing::Test {
 protected:
  Store() {
    auto [ours, servers] = local_socket_pair();
    server_.emplace(endpoint_, credentials(0), std::move(servers));
    endpoint_.port = server_->port();
    host_.emplace(Channel(std::move(ours), kMaxMessageBytes));
  }

  static Credentials credentials(int rank) { return {rank, 3, 5, "secret"}; }
  Client join(const Credentials& as, Clock::duration patience = kLong) const {
    return Client::connect(endpoint_, as, Clock::now() + patience);
  }
  Channel dial() const { return {endpoint_.connect(Clock::now() + kLong), kMaxHandshakeBytes}; }

  /// Shows that the store still serves the real ranks.
  void expect_all_meet() {
    const Call call{.name = "meet", .value = "x", .timeout = kLong};
    const std::jthread one([&] { join(credentials(1)).gather(call); });
    const std::jthread two([&] { join(credentials(2)).gather(call); });
    EXPECT_THAT(host_->gather(call), ElementsAre("x", "x", "x"));
  }

  Endpoint endpoint_{.host = "127.0.0.1"};
  std::optional<Server> server_;
  std::optional<Client> host_;
};

TEST_F(Store, AdmitsOnlyTheRanksOfItsAttempt) {
  const auto refusal = [&](const Credentials& as) {
    return error_of<ConfigError>([&] { join(as); });
  };
  EXPECT_THAT(refusal({1, 3, 5, ""}), HasSubstr("RANKWISE_TOKEN"));
  EXPECT_THAT(refusal({1, 3, 5, "secreT"}), HasSubstr("RANKWISE_TOKEN"));
  EXPECT_THAT(refusal({1, 3, 4, "secret"}), HasSubstr("of attempt 4, and rank 0 of attempt 5"));
  EXPECT_THAT(refusal({1, 4, 5, "secret"}), HasSubstr("rank 1 of 4"));
  EXPECT_THAT(refusal({-1, 3, 5, "secret"}), HasSubstr("rank -1 of 3"));
  EXPECT_THAT(refusal(credentials(0)), HasSubstr("already rank 0"));
  // A newer attempt is not refused for good: its own store is yet to come.
  EXPECT_THROW(join({1, 3, 6, "new secret"}, 100ms), TimeoutError);
  expect_all_meet();
}

TEST_F(Store, SurvivesSilentAndGarbledClients) {
  std::vector<Channel> silent;
  while (silent.size() < Server::kSparePending + 20) silent.push_back(dial());
  EXPECT_THROW(silent.front().receive(Clock::now() + kLong), PeerError);

  Channel newer = dial();
  newer.send(pack(std::string_view("rankwise-store/3")));
  EXPECT_THAT(decode_admission(newer.receive()).reason, HasSubstr("rankwise-store/2"));

  Channel wordy = dial();
  wordy.send(std::string(kMaxHandshakeBytes + 1, 'x'));
  EXPECT_THROW(wordy.receive(Clock::now() + kLong), PeerError);
  expect_all_meet();
}

TEST_F(Store, PeersGetALargeValueThoughTheHostLeavesAtOnce) {
  const std::string large(24 << 20, 'v');
  const auto receive = [&](int rank) {
    EXPECT_TRUE(join(credentials(rank)).pick({.name = "send", .timeout = kLong}) == large);
  };
  const std::jthread one(receive, 1);
  const std::jthread two(receive, 2);
  host_->pick({.name = "send", .value = large, .timeout = kLong});
  server_.reset();
}

TEST_F(Store, AGroupGathersInItsOwnOrderWithoutTheOthers) {
  const auto gather = [&](int rank) {
    const std::string value = std::to_string(rank);
    EXPECT_THAT(join(credentials(rank)).gather({"ids", value, {2, 1}, kLong}),
                ElementsAre("2", "1"));
  };
  const std::jthread one(gather, 1);
  gather(2);
  EXPECT_EQ(server_->address_seen_by_peers(kNoDeadline), "127.0.0.1");
}

TEST_F(Store, ARankThatLeftFailsTheOthersAndCannotReturn) {
  join(credentials(2));
  EXPECT_THAT(error_of<PeerError>([&] { host_->pick({.name = "barrier", .timeout = kLong}); }),
              HasSubstr("barrier cannot finish: rank 2 has exited"));
  EXPECT_THROW(join(credentials(2), 100ms), TimeoutError);
}

TEST_F(Store, SaysWhyItDropsARank) {
  ::testing::internal::CaptureStderr();
  EXPECT_THROW(join(credentials(1)).gather({"ids", "", {0, 2}, kLong}), PeerError);
  EXPECT_THAT(::testing::internal::GetCapturedStderr(),
              HasSubstr("dropped rank 1: a rank called on a group that it is not in"));
}

TEST_F(Store, AValueOverTheLimitIsRefusedUnread) {
  const Zeros unreadable(kMaxValueBytes + 1, PROT_NONE);
  const Call call{"broadcast", unreadable.view()};
  EXPECT_THAT(error_of<ConfigError>([&] { host_->pick(call); }),
              HasSubstr("broadcast takes at most 1073741824 bytes"));
  expect_all_meet();
}

TEST_F(Store, APortInUseSaysHowToChooseAnother) {
  EXPECT_THAT(error_of([&] { endpoint_.listen(); }), HasSubstr("RANKWISE_STORE_PORT"));
}

}  // namespace
}  // namespace rankwise::store
