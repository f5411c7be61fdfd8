// The policies that judge a set and keep the budget.
#include <gmock/gmock.h>

#include <limits>

#include "job/policy/bad_nodes.h"
#include "world.h"

namespace rankwise::job {
namespace {

using namespace std::chrono_literals;
using protocol::Outcome;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kDirect = R"({"nodes": 3, "launch": "Direct"})";

/// From agents whose rank 5, on node 2, failed in attempts `first` to `last`.
protocol::Report failing(Outcome outcome, int restarts, int first, int last, int code = 1) {
  protocol::Report report{.outcome = outcome, .attempt = last, .restarts = restarts};
  for (int attempt = std::max(first, last - 4); attempt <= last; ++attempt) {
    report.failures.push_back(
        {attempt, 5, 2, protocol::FailureReason::error, code, "Traceback\nValueError: bad\n"});
  }
  return report;
}

World running(std::string_view spec = R"({"nodes": 3})") {
  World world(spec);
  world.run_pods();
  return world;
}

TEST(Verdict, DirectCompletesWhenEveryPodHasExitedZero) {
  World world = running(kDirect);
  world.fail(0, 0);
  world.fail(2, 0);
  world.wait(1h);
  EXPECT_EQ(world.status().phase, Phase::running);
  world.fail(1, 0);
  EXPECT_EQ(world.status().phase, Phase::succeeded);
}

TEST(Verdict, TheFirstToFailIsNamedAndChargedOnce) {
  World world = running(kDirect);
  world.fail(2, 3, "loading\nCUDA error\n");
  world.wait(2s);
  world.fail(0, 1);
  world.wait(3s);
  world.fail(1, 1);
  EXPECT_EQ(world.status().restarts, 1);
  ASSERT_EQ(world.status().failures.size(), 1);
  EXPECT_EQ(world.status().message,
            "rank 2 (pod llama-0-2 on node-2) exited with code 3: CUDA error");
}

TEST(Verdict, ACulpritThatIsReportedLateIsStillNamed) {
  World world = running(kDirect);
  world.fail(0, 1);
  world.now -= 2s;
  world.exit(world.pod(1), {.code = 137, .of_trainer = true, .reason = "OOMKilled"});
  world.now += 3s;
  world.settle();
  world.wait(5s);
  EXPECT_THAT(world.status().message, HasSubstr("rank 1 (pod llama-0-1 on node-1) was killed for"));
}

TEST(Verdict, ADisruptionExcusesTheExitsThatFollowAndNeverCompletes) {
  for (const int code : {0, 1}) {
    World world = running(kDirect);
    world.change(world.pod(1), [](PodView& pod) { pod.deletion_time = Timestamp(); });
    for (int rank = 0; rank < 3; ++rank) world.exit(world.pod(rank), {code, true});
    world.settle();
    EXPECT_EQ(world.status().phase, Phase::restarting);
    EXPECT_EQ(world.status().disruptions, 1);
    EXPECT_EQ(world.status().restarts, 0);
  }
}

TEST(Verdict, AVanishedPodIsADisruption) {
  World world = running();
  world.remove(world.pod(2));
  world.settle();
  EXPECT_EQ(world.status().message, "pod llama-0-2 was deleted; not charged");
}

TEST(Verdict, ASilentPeerIsADisruptionThatCountsAgainstItsNode) {
  World world = running();
  for (int set = 0; set < 2; ++set) {
    world.run_pods();
    const protocol::Report lost{.outcome = Outcome::peer_lost, .lost_node = 1};
    world.exit(world.pod(0), {.code = 1, .of_trainer = true, .report = lost});
    world.settle();
    world.wait(5s);
    world.reap();
  }
  EXPECT_EQ(world.status().disruptions, 2);
  EXPECT_EQ(world.status().restarts, 0);
  EXPECT_THAT(nodes_to_avoid(world.status()), ElementsAre("node-1"));
}

TEST(Verdict, AKilledAgentIsChargedOnTopOfTheCountsThatItLeft) {
  World world = running();
  protocol::Report left = failing(Outcome::running, 1, 0, 0);
  left.attempt = 1;
  world.exit(world.pod(1),
             {.code = 137, .of_trainer = true, .reason = "OOMKilled", .report = left});
  world.report({.outcome = Outcome::peer_lost, .attempt = 1, .restarts = 1, .lost_node = 1});
  EXPECT_EQ(world.status().restarts, 2);
  EXPECT_EQ(world.status().failures.back().reason, "OOMKilled");
}

TEST(Verdict, AnAttemptThatTheAgentsChargedIsNotChargedAgain) {
  World world = running();
  world.exit(world.pod(0), {137, true, "Error", "", {}, failing(Outcome::running, 1, 0, 0)});
  world.report({.outcome = Outcome::peer_lost, .lost_node = 0});
  EXPECT_EQ(world.status().phase, Phase::restarting);
  EXPECT_EQ(world.status().restarts, 1);
}

TEST(Verdict, CompletionWaitsForTheLastLogsAndBeatsALateStopOrDeadline) {
  World world = running(R"({"nodes": 3, "activeDeadlineSeconds": 5})");
  world.hear({.outcome = Outcome::completed});
  world.wait(10s);
  EXPECT_EQ(world.status().phase, Phase::running);
  world.wait(5s);
  EXPECT_EQ(world.status().phase, Phase::succeeded);

  World evicted = running();
  evicted.evict(0);
  evicted.report({.outcome = Outcome::completed});
  EXPECT_EQ(evicted.status().phase, Phase::succeeded);
}

TEST(Verdict, ARebootAndARejectionAreDisruptions) {
  for (
      const char* status :
      {R"({"phase": "Failed", "reason": "Evicted", "message": "Pod was rejected: DiskPressure"})",
       R"({"phase": "Failed", "containerStatuses": [{"name": "", "state": {"terminated": {"exitCode": 255, "reason": "Unknown"}}}]})"}) {
    World world = running(R"({"restart": {"limit": 0}})");
    const PodView seen = parse_pod({{"status", Json::parse(status)}});
    world.change(world.pod(0), [&](PodView& pod) {
      pod.disruption = seen.disruption;
      pod.exit = seen.exit;
    });
    world.settle();
    EXPECT_EQ(world.status().phase, Phase::restarting);
    EXPECT_EQ(world.status().disruptions, 1);
  }
}

TEST(Verdict, AReportThatTheKubeletCutStillCounts) {
  protocol::Report report = failing(Outcome::failed, 3, 0, 3);
  report.failures.back().log_tail.assign(2000, 'x');
  const auto cut = protocol::decode_report(protocol::encode_report(report, 4096).substr(0, 512));
  ASSERT_TRUE(cut);
  EXPECT_EQ(std::tuple(cut->outcome, cut->restarts, cut->failures.at(0).attempt),
            std::tuple(Outcome::failed, 3, 3));
}

TEST(Verdict, ABackOffAndAnAbsentAgentShowInStatus) {
  World world = running();
  world.hear({.outcome = Outcome::waiting, .lost_node = 2});
  world.wait(20s);
  EXPECT_THAT(world.status().message, HasSubstr("llama-0-2 on node-2 runs, but has not reached"));
  protocol::Report report = failing(Outcome::running, 2, 0, 1);
  for (const bool is_backing_off : {true, false}) {
    report.is_backing_off = is_backing_off;
    world.hear(report);
    EXPECT_EQ(world.status().phase, is_backing_off ? Phase::restarting : Phase::running);
  }
}

TEST(Verdict, AWorkloadThatKueueDeactivatesEndsTheJob) {
  World world = running();
  world.change(world.pod(1), [](PodView& pod) {
    pod.disruption = std::make_shared<PodNote>(
        PodNote{"WorkloadEvictedDueToDeactivated", "The workload is deactivated"});
  });
  world.settle();
  EXPECT_EQ(world.status().reason(), "Deactivated");
}

TEST(Budget, LossesThatKeepComingWithNoCauseAreChargedInTheEnd) {
  World world(R"({"nodes": 2, "restart": {"limit": 1}})");
  for (int set = 0; set < 5; ++set) {
    world.run_pods();
    world.report({.outcome = Outcome::peer_lost, .lost_node = 1, .never_joined = true});
    world.reap();
    world.wait(10s);
  }
  EXPECT_EQ(world.status().reason(), "RestartLimitExceeded");
  EXPECT_EQ(world.status().disruptions, 3);
  EXPECT_THAT(world.status().message, HasSubstr("never reached port 29499"));
}

TEST(Budget, TheKillThatEndsAHangIsNoFatalCode) {
  World world = running(R"({"nodes": 3, "restart": {"limit": 0, "fatalExitCodes": [137]}})");
  protocol::Report report = failing(Outcome::failed, 0, 0, 0, 137);
  report.failures.back().reason = protocol::FailureReason::hang;
  world.report(report);
  EXPECT_EQ(world.status().reason(), "RestartLimitExceeded");
}

TEST(Budget, ThreeEvictionsFitInALimitOfOne) {
  World world(R"({"nodes": 2, "restart": {"limit": 1}})");
  for (int eviction = 0; eviction < 3; ++eviction) {
    world.run_pods();
    world.evict(eviction % 2);
    world.reap();
    world.wait(5s);
  }
  world.run_pods();
  world.report({.outcome = Outcome::completed, .attempt = 3});
  EXPECT_EQ(world.status().phase, Phase::succeeded);
  EXPECT_EQ(world.status().restarts, 0);
  EXPECT_EQ(world.status().disruptions, 3);
  EXPECT_EQ(world.status().seconds_lost, 15);
}

TEST(Budget, ItIsSharedAcrossSetsAndWithTheAgents) {
  World world = running();
  world.report(failing(Outcome::recreate, 2, 0, 1));
  world.reap();
  EXPECT_EQ(world.status().set->restarts_before, 2);
  EXPECT_EQ(world.status().set->first_attempt, 2);
  world.run_pods();
  world.report(failing(Outcome::failed, 3, 2, 3));
  EXPECT_EQ(world.status().restarts, 3);
  EXPECT_EQ(world.status().message,
            "restart.limit (3) is used up: rank 5 (pod llama-1-2 on node-2) exited with code 1: "
            "ValueError: bad");
  EXPECT_EQ(world.observed.pods.size(), 3);
}

TEST(Budget, AFatalExitCodeEndsTheJobAtOnce) {
  World direct = running(R"({"launch": "Direct", "restart": {"fatalExitCodes": [42]}})");
  direct.fail(0, 42);
  World agents = running(R"({"nodes": 3, "restart": {"fatalExitCodes": [42]}})");
  agents.report(failing(Outcome::failed, 0, 0, 0, 42));
  for (const World* world : {&direct, &agents}) {
    EXPECT_EQ(world->status().reason(), "FatalExitCode");
    EXPECT_EQ(world->status().restarts, 0);
  }
}

TEST(Budget, AChangedLimitHoldsThoughTheAgentsKnowTheOldOne) {
  World raised = running();
  raised.edit(R"({"restart": {"limit": 5}})");
  raised.report(failing(Outcome::failed, 3, 0, 3));
  raised.reap();
  EXPECT_EQ(raised.status().restarts, 4);
  EXPECT_EQ(raised.status().set->restart_limit, 5);

  World lowered = running();
  lowered.hear(failing(Outcome::running, 1, 0, 0));
  lowered.edit(R"({"restart": {"limit": 0}})");
  EXPECT_EQ(lowered.status().phase, Phase::running);
  lowered.hear(failing(Outcome::running, 2, 0, 1));
  EXPECT_EQ(lowered.status().reason(), "RestartLimitExceeded");
}

TEST(Reports, StaleOnesChangeNothingAndTheLastFiveFailuresStay) {
  World world = running(R"({"nodes": 3, "restart": {"limit": 10}})");
  protocol::Report latest = failing(Outcome::running, 7, 0, 6);
  latest.seconds_lost = 1.23456;
  world.hear(latest);
  const Status status = world.status();
  world.wait(1min);
  world.hear(failing(Outcome::running, 2, 0, 1));
  EXPECT_EQ(world.status(), status);
  EXPECT_EQ(status.failures.size(), 5);
  EXPECT_EQ(status.failures.front().attempt, 2);
  EXPECT_EQ(status.seconds_lost, 1.235);
}

TEST(Reports, AbsurdNumbersAreBounded) {
  constexpr int kMax = std::numeric_limits<int>::max();
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  World world = running();
  world.report({Outcome::recreate,
                kMax,
                kMax,
                -7,
                kInfinity,
                {{kMax, -1, kMax, protocol::FailureReason::signal, -kMax, "",
                  std::numeric_limits<std::int64_t>::max()}},
                {{1, {}, {{"x", kInfinity}}, kInfinity, {}, -kInfinity}}});
  world.reap();
  EXPECT_EQ(world.status().restarts, 3);
  EXPECT_GT(world.status().set->first_attempt, 0);
  EXPECT_EQ(parse_status(Json::parse(to_json(world.status()).dump())), world.status());
}

}  // namespace
}  // namespace rankwise::job
