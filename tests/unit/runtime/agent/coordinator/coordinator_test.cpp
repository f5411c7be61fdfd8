#include "agent/coordinator/coordinator.h"

#include <gmock/gmock.h>

#include <csignal>

#include "agent/coordinator/blame.h"

namespace rankwise::agent {
namespace {

using protocol::Outcome;
using testing::ElementsAre;
using testing::HasSubstr;

Time at(double seconds) { return after(Time(), Seconds(seconds)); }

RankEnd succeeded(int rank) { return {.fate = Fate::succeeded, .failure = {.rank = rank}}; }

RankEnd killed(int rank) { return {.failure = {.rank = rank, .exit_code = 137}}; }

RankEnd failed(int rank, double first_sign = 0, bool blames_peer = false) {
  return {.fate = Fate::failed,
          .failure = {.rank = rank, .exit_code = 3},
          .first_sign = at(first_sign),
          .blames_peer = blames_peer};
}

/// Two nodes of one rank each, in virtual time.
class TwoNodes {
 public:
  explicit TwoNodes(const RestartPolicy& restart = {.limit = 3})
      : coordinator({.nnodes = 2, .restart = restart}, at(0)) {
    for (const int node : {0, 1}) coordinator.join(MemberId{node}, {node, 2, 1}, at(0));
  }

  void send(int node, ToCoordinator message) {
    coordinator.receive(MemberId{node}, std::move(message), at(now));
  }

  /// Each node answers every ping with what `pulse` gives, if it gives anything.
  void pass(double seconds, const std::function<std::optional<Pulse>(int)>& pulse = {}) {
    for (const double end = now + seconds; now < end;) {
      coordinator.advance(at(now += 0.25));
      for (const int node : {0, 1}) {
        if (auto answer = pulse ? pulse(node) : Pulse{.attempt = attempt()}) send(node, *answer);
      }
    }
  }

  void fail_rank_1() {
    const int failing = attempt();
    send(1, RankFailed{failing, at(now)});
    send(1, Ended{failing, {failed(1, now)}});
    send(0, Ended{failing, {killed(0)}});
  }

  template <class Message>
  std::vector<Message> sent() {
    for (Outgoing& outgoing : coordinator.take_outgoing()) log_.push_back(outgoing.message);
    std::vector<Message> found;
    for (const ToAgent& message : log_) {
      if (const auto* held = std::get_if<Message>(&message)) found.push_back(*held);
    }
    return found;
  }

  protocol::Report report() const { return coordinator.report(); }
  int attempt() const { return report().attempt; }

  Coordinator coordinator;
  double now = 0;

 private:
  std::vector<ToAgent> log_;
};

TEST(Coordinator, WaitsForALateNodeAndFreesThePlaceOfOneThatLeft) {
  Coordinator coordinator({.nnodes = 3}, at(0));
  EXPECT_FALSE(coordinator.join(MemberId{0}, {0, 3, 2}, at(0)));
  EXPECT_FALSE(coordinator.join(MemberId{1}, {1, 3, 1}, at(0)));
  EXPECT_THAT(coordinator.join(MemberId{1}, {1, 3, 1}, at(0))->reason,
              HasSubstr("node rank 1 is taken"));
  EXPECT_THAT(coordinator.join(MemberId{3}, {3, 3, 1}, at(0))->reason, HasSubstr("out of range"));
  coordinator.lose(MemberId{1}, "left", at(1));
  coordinator.advance(at(3600));
  EXPECT_EQ(coordinator.report().outcome, Outcome::waiting);
  coordinator.join(MemberId{1}, {1, 3, 4}, at(3600));
  coordinator.join(MemberId{2}, {2, 3, 1, "10.0.0.1"}, at(3600));
  std::vector<int> first_ranks;
  for (const auto& [member, message] : coordinator.take_outgoing()) {
    const auto* start = std::get_if<Start>(&message);
    if (start == nullptr) continue;
    first_ranks.push_back(start->assignment.first_rank);
    EXPECT_EQ(start->assignment.world_size, 7);
    EXPECT_EQ(start->assignment.master_ip, member == MemberId{1} ? "" : "10.0.0.1");
  }
  EXPECT_THAT(first_ranks, ElementsAre(0, 2, 6));
  EXPECT_EQ(coordinator.report(),
            (protocol::Report{.outcome = Outcome::running, .samples = {{.time = 3600}}}));
}

TEST(Coordinator, ChargesOnlyWhenEveryAgentHasAnswered) {
  TwoNodes job;
  job.send(1, RankFailed{0, at(0)});
  job.send(1, Ended{0, {failed(1)}});
  job.pass(10);
  EXPECT_EQ(job.sent<Halt>().size(), 1);
  EXPECT_EQ(job.report().restarts, 0);
  job.send(0, Ended{0, {killed(0)}});
  EXPECT_EQ(job.report().restarts, 1);
  EXPECT_EQ(job.attempt(), 1);
}

TEST(Coordinator, ChargesNothingIfAnAgentIsLostOrSignalledMeanwhile) {
  for (const Outcome outcome : {Outcome::peer_lost, Outcome::stopped}) {
    TwoNodes job;
    job.send(0, RankFailed{0, at(0)});
    job.send(0, Ended{0, {failed(0)}});
    if (outcome == Outcome::stopped) job.send(1, Signalled{SIGTERM});
    job.coordinator.lose(MemberId{1}, "vanished", at(0));
    EXPECT_EQ(job.report(),
              (protocol::Report{.outcome = outcome, .lost_node = 1, .samples = {{}}}));
  }
}

TEST(Coordinator, BacksOffOnlyWhileFailuresComeQuickly) {
  TwoNodes job({.limit = 10});
  std::vector<double> delays;
  for (const double runs_for : {0, 0, 0, 0, 60, 0}) {
    job.pass(runs_for);
    const auto [failing, failed_at] = std::pair(job.attempt(), job.now);
    job.fail_rank_1();
    while (job.attempt() == failing) job.pass(0.25);
    delays.push_back(job.now - failed_at);
  }
  EXPECT_THAT(delays, ElementsAre(0, 0.5, 1, 2, 0, 0.5));
  EXPECT_EQ(job.report().failures.size(), 5);
  EXPECT_EQ(job.report().failures.front().attempt, 1);
}

TEST(Coordinator, RestartsAtOnceAnAttemptThatGotFurtherThanTheLast) {
  TwoNodes job({.limit = 10});
  for (const std::int64_t step : {10, 20, 30, 30}) {
    job.send(0, Pulse{.attempt = job.attempt(), .progress = protocol::Progress{.step = step}});
    job.fail_rank_1();
  }
  EXPECT_EQ(job.report().restarts, 4);
  EXPECT_EQ(job.attempt(), 3);
}

TEST(Coordinator, IgnoresWhatAnEarlierAttemptSays) {
  TwoNodes job;
  job.fail_rank_1();
  job.send(0, RankFailed{0, at(0)});
  for (const int node : {0, 1}) job.send(node, Ended{0, {succeeded(node)}});
  EXPECT_EQ(job.sent<Halt>().size(), 1);
  EXPECT_EQ(job.report().outcome, Outcome::running);
}

TEST(Coordinator, WaitsAMomentForTheRankThatOthersBlame) {
  TwoNodes job;
  job.send(0, RankFailed{.attempt = 0, .first_sign = at(0), .blames_peer = true});
  job.pass(4);
  EXPECT_TRUE(job.sent<Halt>().empty());
  job.pass(2);
  EXPECT_EQ(job.sent<Halt>().size(), 1);
}

TEST(Coordinator, TakesASilentAgentForLostAndNotForAHang) {
  TwoNodes job({.limit = 3, .hang_timeout = Seconds(5)});
  job.pass(22, [](int node) { return node == 0 ? std::optional(Pulse{}) : std::nullopt; });
  EXPECT_TRUE(job.sent<Halt>().empty());
  EXPECT_EQ(job.report(),
            (protocol::Report{.outcome = Outcome::peer_lost, .lost_node = 1, .samples = {{}}}));
}

TEST(Coordinator, FindsAHangOnceNoRankMakesProgress) {
  TwoNodes job({.limit = 3, .hang_timeout = Seconds(5)});
  job.pass(10, [&](int) { return Pulse{.started = at(job.now)}; });
  job.pass(10, [&](int node) {
    return Pulse{.last_beat = at(10), .last_output = at(node == 1 ? job.now : 0)};
  });
  const auto noisy = [&](int) {
    return Pulse{.first_beat = at(20), .last_beat = at(20), .last_output = at(job.now)};
  };
  job.pass(4.75, noisy);
  EXPECT_TRUE(job.sent<Halt>().empty());
  job.pass(2, noisy);
  EXPECT_TRUE(job.sent<Halt>().at(0).is_hang);
}

TEST(Coordinator, EstimatesProgressAndTimeLost) {
  TwoNodes job;
  job.pass(10);
  job.fail_rank_1();
  job.pass(2);
  job.pass(10, [&](int node) {
    const auto step = static_cast<std::int64_t>(job.now * 4);
    protocol::Progress progress{.step = step, .total_steps = 1000};
    if (node == 1) progress.metrics["loss"] = 0.5;
    return Pulse{.attempt = 1,
                 .first_beat = at(12),
                 .last_beat = at(job.now),
                 .ranks = {{node, step, node == 0 ? 0.5 : 0.0}},
                 .progress = progress};
  });
  EXPECT_EQ(job.report().progress, (protocol::Progress{.step = 87,
                                                       .total_steps = 1000,
                                                       .metrics = {{"loss", 0.5}},
                                                       .seconds_left = 913 / 4.0,
                                                       .slowest_rank = 0,
                                                       .data_wait_share = 0.25}));
  EXPECT_EQ(job.report().seconds_lost, 2);
}

TEST(Coordinator, SaysThatAJobHasStalledUnlessItHasPausedSoBefore) {
  TwoNodes job;
  std::int64_t step = 0;
  Time beat;
  const auto pulse = [&](int) {
    return Pulse{
        .first_beat = at(0), .last_beat = beat, .progress = protocol::Progress{.step = step}};
  };
  const auto train_and_pause = [&](double pause) {
    job.pass(100, [&](int node) {
      ++step, beat = at(job.now);
      return pulse(node);
    });
    EXPECT_FALSE(job.report().progress->stalled_since);
    job.pass(pause, pulse);
    return job.report().progress->stalled_since;
  };
  EXPECT_EQ(train_and_pause(5), std::nullopt);
  EXPECT_EQ(train_and_pause(30), 205);
  EXPECT_EQ(train_and_pause(40), std::nullopt);
  EXPECT_EQ(train_and_pause(90), 475);

  job.fail_rank_1();
  job.pass(30);
  EXPECT_EQ(job.report().progress->stalled_since, std::nullopt);
  job.pass(200);
  EXPECT_EQ(job.report().progress->stalled_since, 565) << "before a restart's first step";
}

int culprit_of_failure(const std::vector<RankEnd>& ranks) {
  return *root_cause_of_failure(ranks).failure.rank;
}

TEST(RootCause, IsTheFirstToFailByItsOwnFault) {
  RankEnd raising = killed(2);
  raising.first_sign = at(0);
  EXPECT_EQ(culprit_of_failure({failed(0, 5), killed(1), failed(2, 1)}), 2);
  EXPECT_EQ(culprit_of_failure({failed(0, 1, true), failed(1, 2, true), failed(2, 4)}), 2);
  EXPECT_EQ(culprit_of_failure({failed(0, 1, true), killed(1), raising}), 2);
  // One that only logged an error it had caught.
  EXPECT_EQ(culprit_of_failure({failed(0, 1), killed(1), raising}), 0);
  EXPECT_EQ(culprit_of_failure({failed(0, 1, true), killed(1), failed(2, 1, true)}), 1);
  EXPECT_EQ(culprit_of_failure({succeeded(0), killed(1), failed(2, 1, true)}), 0);
  EXPECT_EQ(culprit_of_failure({killed(0), killed(1), failed(2, 1, true)}), 2);
}

TEST(RootCause, OfAHangWeighsEachKindOfEvidenceOverTheNext) {
  std::vector<RankEnd> ranks(7);
  for (int rank = 1; rank < 7; ++rank) {
    ranks[rank] = {.failure = {.rank = rank},
                   .was_in_collective = true,
                   .stack = 1,
                   .step = 10,
                   .last_progress = at(5)};
  }
  ranks[0] = succeeded(0);
  const auto culprit = [&] { return *root_cause_of_hang(ranks).failure.rank; };
  ranks[2].last_progress = at(4);
  EXPECT_EQ(culprit(), 2);
  ranks[3].stack = 2;
  EXPECT_EQ(culprit(), 3);
  ranks[4].was_in_collective = false;
  EXPECT_EQ(culprit(), 4);
  ranks[5].step = 9;
  EXPECT_EQ(culprit(), 5);
  ranks[6].was_frozen = true;
  EXPECT_EQ(culprit(), 6);
}

}  // namespace
}  // namespace rankwise::agent
