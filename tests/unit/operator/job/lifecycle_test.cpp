// The policies that move a job from set to set, and those that describe it.
#include <gmock/gmock.h>

#include "job/policy/bad_nodes.h"
#include "world.h"

namespace rankwise::job {
namespace {

using namespace std::chrono_literals;
using protocol::Outcome;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Sets, TheSetIsStoredBeforeItsPodsAreCreated) {
  World world;
  world.step(0);
  EXPECT_EQ(world.status().set->state, SetState::creating);
  EXPECT_TRUE(world.last.actions.apply_service);
  EXPECT_THAT(world.last.actions.create_pods, ElementsAre(0, 1, 2));
  world.step(2);  // the Service and one pod, and then the operator dies
  world.restart_operator();
  world.settle();
  EXPECT_EQ(world.pods_created, 3);
  EXPECT_EQ(world.status().set->state, SetState::created);
  EXPECT_EQ(world.status().disruptions, 0);
}

TEST(Sets, ASaveThatAStopCutShortIsSaidOnceAndOutlivesItsSet) {
  World world;
  world.run_pods();
  world.evict(0);
  EXPECT_FALSE(world.status().save_cut_short);
  world.hear({.outcome = Outcome::stopped, .save_cut_short = 137});
  world.reap();
  world.run_pods();
  EXPECT_EQ(world.status().set->number, 1);
  EXPECT_EQ(parse_status(to_json(world.status())).save_cut_short.value().step, 137);
  EXPECT_EQ(std::ranges::count(world.events, "SaveCutShort", &Event::reason), 1);
}

TEST(Sets, TheDelayGrowsAndAHealthyRunOrProgressResetsIt) {
  World world;
  const auto delay_after_eviction = [&](std::chrono::seconds run) {
    world.run_pods();
    world.wait(run);
    world.evict(0);
    world.reap();
    const Time start = world.now;
    while (world.observed.pods.empty()) world.wait(1s);
    return std::chrono::floor<std::chrono::seconds>(world.now - start).count();
  };
  for (const int seconds : {0, 1, 2, 4, 8, 16, 32, 64, 120, 120}) {
    EXPECT_EQ(delay_after_eviction(5s), seconds);
  }
  EXPECT_EQ(delay_after_eviction(11min), 0);

  const auto delay_after_step = [&](int step) {
    world.hear({.outcome = Outcome::running, .progress = {{step}}});
    return delay_after_eviction(15s);
  };
  EXPECT_EQ(delay_after_step(10), 0);
  EXPECT_EQ(delay_after_step(20), 0);
  EXPECT_EQ(delay_after_step(15), 1);
  EXPECT_EQ(delay_after_step(20), 2);
}

TEST(Sets, AStuckPodIsReplacedAfterItsGraceAndABoundedWait) {
  World world;
  world.run_pods();
  world.evict(1);
  world.wait(44s);
  EXPECT_EQ(world.pods_created, 3);
  world.wait(1s);
  EXPECT_EQ(world.pods_created, 6);
  EXPECT_EQ(world.observed.service_set, 1);
}

TEST(Sets, ADeadPodHeldByAFinalizerDelaysNothing) {
  World world;
  world.run_pods();
  world.evict(1);
  world.report({.outcome = Outcome::stopped});
  EXPECT_EQ(world.pods_created, 6);
}

TEST(Sets, APartialSetGivesItsPodsBackAndTriesAgain) {
  World world;
  world.quota = 2;
  world.settle();
  EXPECT_EQ(world.status().message, "exceeded quota");
  world.wait(60s);
  world.reap();
  EXPECT_TRUE(world.observed.pods.empty());
  EXPECT_EQ(world.status().message, "exceeded quota");
  world.quota = 3;
  world.wait(60s);
  world.run_pods();
  EXPECT_EQ(world.status().phase, Phase::running);
  EXPECT_EQ(world.status().restarts + world.status().disruptions, 0);
}

TEST(Sets, ASetWithoutPodsWaitsWithoutWritingEvenAcrossOperators) {
  World world;
  world.quota = 0;
  world.settle();
  const int writes = world.writes;
  world.wait(1h);
  world.restart_operator();
  world.settle();
  EXPECT_EQ(world.writes, writes);
  EXPECT_EQ(world.status().reason(), "Refused");
}

TEST(SpecChanges, ASuspendedJobHoldsNoPodsAndResumesUncharged) {
  World world;
  world.run_pods();
  world.edit(R"({"suspend": true})");
  world.report({.outcome = Outcome::stopped, .attempt = 2, .restarts = 2});
  world.reap();
  world.wait(1h);
  EXPECT_EQ(world.status().phase, Phase::suspended);
  EXPECT_TRUE(world.observed.pods.empty());
  world.edit(R"({"suspend": false})");
  EXPECT_EQ(world.status().phase, Phase::pending);
  EXPECT_EQ(world.status().set->first_attempt, 3);
  EXPECT_EQ(world.status().set->restarts_before, 2);
  EXPECT_EQ(world.status().disruptions, 0);
}

TEST(SpecChanges, ResizingAndAnUnseenSuspendReplaceTheSetUncharged) {
  for (const char* change : {R"({"nodes": 2})", R"({"seed": 7})"}) {
    World world;
    world.run_pods();
    world.edit(change);
    EXPECT_EQ(world.status().phase, Phase::restarting);
    world.reap();
    EXPECT_EQ(world.observed.pods.size(), world.job.spec.nodes);
    EXPECT_EQ(world.status().set->number, 1);
    EXPECT_EQ(world.status().restarts + world.status().disruptions, 0);
  }
}

TEST(SpecChanges, TheLimitTheDeadlineAndTheTtlLeaveThePodsAlone) {
  World world;
  world.run_pods();
  world.edit(
      R"({"restart": {"limit": 9}, "activeDeadlineSeconds": 99, "ttlSecondsAfterFinished": 1})");
  EXPECT_EQ(world.status().set->state, SetState::created);
}

TEST(SpecChanges, ABadSpecFailsANewJobButSparesARunningOne) {
  World fresh(R"({"nodes": 3, "parallelism": {"tensor": 2}})");
  fresh.settle();
  EXPECT_EQ(fresh.status().phase, Phase::failed);
  EXPECT_EQ(fresh.pods_created, 0);

  World running(R"({"nodes": 2, "parallelism": {"tensor": 2}})");
  running.run_pods();
  running.edit(R"({"nodes": 3})");
  EXPECT_THAT(running.status().message, HasSubstr("spec.parallelism"));
  running.edit(R"({"nodes": 2})");
  EXPECT_EQ(running.status().reason(), "Running");
  EXPECT_EQ(running.status().set->number, 0);
}

TEST(Upgrade, ASetThatAnOlderOperatorLeftHalfMadeIsMadeAnew) {
  World world;
  world.step(2);
  world.change(world.pod(0), [](PodView& pod) { pod.has_plain_token = true; });
  world.settle();
  world.reap();
  EXPECT_EQ(world.status().set->number, 1);
  EXPECT_EQ(world.status().restarts + world.status().disruptions, 0);
}

TEST(Deadlines, TheDeadlineRunsFromSchedulingAndResetsOnResume) {
  World world(R"({"nodes": 2, "activeDeadlineSeconds": 100})");
  world.settle();
  world.start(world.pod(0));
  world.settle();
  world.wait(1h);
  world.run_pods();
  world.wait(99s);
  world.edit(R"({"suspend": true})");
  world.reap();
  world.edit(R"({"suspend": false})");
  world.run_pods();
  world.wait(99s);
  EXPECT_EQ(world.status().phase, Phase::running);
  world.wait(1s);
  EXPECT_EQ(world.status().reason(), "DeadlineExceeded");
  world.reap();
  EXPECT_TRUE(world.pod(0).told_to_stop);
  world.wait(1min);  // no kubelet answers
  world.reap();
  EXPECT_TRUE(world.observed.pods.empty());
}

TEST(Deadlines, TheTtlRunsFromTheEndOnly) {
  World world(R"({"ttlSecondsAfterFinished": 10, "suspend": true})");
  world.settle();
  world.wait(1h);
  world.edit(R"({"suspend": false})");
  world.run_pods();
  world.report({.outcome = Outcome::completed});
  world.wait(9s);
  EXPECT_FALSE(world.job_deleted);
  world.wait(1s);
  EXPECT_TRUE(world.job_deleted);
}

TEST(Actions, AFinishedJobKeepsExitedPodsStopsSidecarsAndDeletesTheRest) {
  World world(R"({"nodes": 3, "launch": "Direct", "restart": {"limit": 0}})");
  world.run_pods();
  world.change(world.pod(1), [](PodView& pod) { pod.has_running_sidecar = true; });
  world.fail(0, 1);
  world.fail(1, 1);
  world.wait(10s);
  world.reap();
  EXPECT_EQ(world.observed.pods.size(), 2);
  EXPECT_FALSE(world.pod(0).told_to_stop);
  EXPECT_TRUE(world.pod(1).told_to_stop);
}

TEST(Actions, EveryAgentLearnsTheMastersAddressAndALostServiceReturns) {
  World world;
  world.settle();
  world.start(world.pod(0));
  world.observed.service_set.reset();
  world.step();
  EXPECT_EQ(world.last.actions.master_ip, "10.0.0.1");
  EXPECT_EQ(world.last.actions.tell_master.size(), 3);
  EXPECT_EQ(world.last.questions.pods.at(0)->ip, "10.0.0.1");
  EXPECT_TRUE(world.last.actions.apply_service);
}

TEST(Actions, AJobThatIsBeingDeletedGetsNoPods) {
  World world;
  world.job.deleting = true;
  world.settle();
  EXPECT_EQ(world.pods_created + world.writes, 0);
}

TEST(Actions, QuotaIsReleasedOnceThePodsAreGoneAndKeptPodsSurviveIt) {
  World world(R"({"nodes": 2, "scheduling": {"gang": "Volcano"}})");
  world.job.kueue_queue = "team";
  world.run_pods();
  world.edit(R"({"suspend": true, "scheduling": null})");
  EXPECT_THAT(world.status().message, HasSubstr("nothing will resume it"));
  EXPECT_TRUE(world.releases.empty());
  world.reap();
  ASSERT_EQ(world.releases.size(), 1);
  EXPECT_EQ(world.releases[0].gang, "Volcano");
  EXPECT_TRUE(world.releases[0].kueue_workload);

  world.edit(R"({"suspend": false})");
  world.run_pods();
  world.report({.outcome = Outcome::completed});
  ASSERT_EQ(world.releases.size(), 2);
  EXPECT_FALSE(world.releases[1].kueue_workload);
}

TEST(Waiting, TheMessageNamesTheObstacleAndDoesNotFlap) {
  World world;
  world.job.kueue_queue = "team";
  const auto message_with = [&](const char* reason, const char* text) {
    world.settle();
    world.change(world.pod(1), [&](PodView& pod) {
      pod.obstacle = std::make_shared<PodNote>(PodNote{reason, text});
    });
    world.settle();
    world.wait(2s);
    return world.status().message;
  };
  EXPECT_EQ(message_with(kGated, "gate"), "waiting for Kueue to admit it from queue team");
  EXPECT_EQ(message_with(kUnschedulable, "has no room"), "pod llama-0-1 has no room");
  EXPECT_EQ(message_with(kImagePull, "cannot pull"), "pod llama-0-1 cannot pull");
  const auto before = std::pair(world.writes, world.events.size());
  EXPECT_EQ(message_with(kImagePull, "backs off"), "pod llama-0-1 cannot pull");
  EXPECT_EQ(std::pair(world.writes, world.events.size()), before);
}

TEST(Pacing, ProgressIsWrittenEveryTenSecondsAndNotWhenItStandsStill) {
  World world;
  world.run_pods();
  const auto report = [&](int step, double left) {
    world.hear(
        {.outcome = Outcome::running, .progress = {{step, 100, {{"loss", 0.25}}, left, 2, 0.126}}});
    world.wait(1s);
  };
  const int writes = world.writes;
  for (int step = 1; step <= 60; ++step) report(step, 100 - step);
  world.wait(10s);
  EXPECT_EQ(world.writes - writes, 7);
  EXPECT_EQ(world.status().progress, (Progress{60, 100, {{"loss", "0.25"}}, 40, 2, 13}));
  for (int second = 0; second < 60; ++second) report(60, 40 + second);
  EXPECT_EQ(world.writes - writes, 7);
}

TEST(Pacing, StartingPodsCostAWriteASecond) {
  World world(R"({"nodes": 100})");
  world.settle();
  const int writes = world.writes;
  for (int rank = 0; rank < 100; ++rank) {
    world.start(world.pod(rank));
    world.settle();
    world.wait(30ms);
  }
  EXPECT_LE(world.writes - writes, 4);
  EXPECT_EQ(world.status().ready_nodes, 100);
}

TEST(BadNodes, ANodeIsAvoidedFromItsSecondFailureAndOldOnesAreForgotten) {
  Status status;
  blame_node(status, "a");
  blame_node(status, "b");
  EXPECT_TRUE(nodes_to_avoid(status).empty());
  blame_node(status, "a");
  EXPECT_THAT(nodes_to_avoid(status), ElementsAre("a"));
  for (int node = 0; node < 16; ++node) blame_node(status, std::to_string(node));
  EXPECT_TRUE(nodes_to_avoid(status).empty());
}

}  // namespace
}  // namespace rankwise::job
