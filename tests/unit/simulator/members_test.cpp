// One fault at a time, with what it may cost.
#include "base/strformat.h"
#include "running.h"

namespace rankwise::simulator {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class AnyNode : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Members, AnyNode, testing::Values(0, 2));

TEST_P(AnyNode, WhoseMachineDiesIsReplacedByTheSpareInSeconds) {
  Running job(R"({"nodes": 4, "spares": 1})");
  EXPECT_EQ(job.status().spares_ready, 1);
  std::vector<std::string> expected = job.members();
  const std::string lost = std::exchange(expected[GetParam()], "llama-0-m4");
  job.agent_at(GetParam()).down_since = job.now;
  job.elapse(4s);
  EXPECT_TRUE(job.status().losses.empty());
  job.elapse(5s);
  EXPECT_EQ(job.members(), expected);
  job.elapse(15s);
  EXPECT_TRUE(job.trains());
  job.expect_counts(0, 0, 1);
  const MemberLoss& loss = job.status().losses.at(0);
  EXPECT_EQ(std::tuple(loss.pod_name, loss.reason, loss.replacement),
            std::tuple(lost, "Silent", "llama-0-m4"));
  EXPECT_GT(loss.seconds, 5);
  EXPECT_EQ(job.status().spares_ready, 1);
  EXPECT_TRUE(job.world.observed.pods.back()->avoided_machines);
}

TEST_P(AnyNode, ThatIsEvictedIsReplacedOnlyOnceItsRanksHaveSaved) {
  Running job(R"({"nodes": 4, "spares": 1})");
  job.has_quick_kubelets = false;
  job.world.evict(GetParam());
  job.elapse(10s);
  EXPECT_TRUE(job.status().losses.empty());
  for (int rank = 0; rank < 4; ++rank) EXPECT_TRUE(job.agent_at(rank).ranks->was_told_to_stop);
  job.has_quick_kubelets = true;
  job.elapse(15s);
  EXPECT_TRUE(job.trains());
  job.expect_counts(0, 0, 1);
}

TEST_P(AnyNode, ThatIsFrozenOnALiveMachineKeepsItsTwentySeconds) {
  Running job;
  job.agent_at(GetParam()).is_frozen = true;
  job.elapse(18s);
  EXPECT_TRUE(job.status().losses.empty());
  job.elapse(20s);
  EXPECT_EQ(job.status().losses.at(0).reason, "Unreachable");
  EXPECT_TRUE(job.trains());
}

TEST_P(AnyNode, ThatCrashesIsChargedOnceAndTheAgentsGoOnFromThatCount) {
  Running job(R"({"nodes": 4, "restart": {"limit": 2}})");
  job.crash(job.world.pod(GetParam()));
  job.crash(job.world.pod(3));
  for (const int restarts : {1, 2}) {
    job.elapse(20s);
    ASSERT_TRUE(job.trains());
    job.expect_counts(0, restarts, 0);
    job.promises.note_failure(0, job.status().attempt);
    job.agent_at(1).ranks->fail(job.now, false);
  }
  job.elapse(30s);
  EXPECT_EQ(job.status().reason(), "RestartLimitExceeded");
}

TEST_P(AnyNode, ThatIsCutOffBrieflyCostsNothing) {
  Running job;
  job.agent_at(GetParam()).cut_off_since = job.now;
  job.elapse(3s);
  job.agent_at(GetParam()).cut_off_since.reset();
  job.elapse(20s);
  EXPECT_TRUE(job.trains());
  EXPECT_EQ(job.status().attempt, 0);
}

TEST(Members, SilenceOfMoreThanHalfCostsOneRestartAndNoPod) {
  Running job;
  const std::vector<std::string> before = job.members();
  for (const int rank : {1, 2, 3}) job.agent_at(rank).cut_off_since = job.now;
  job.elapse(40s);
  EXPECT_THAT(job.status().message, HasSubstr("waiting for pod llama-0-1"));
  for (const int rank : {1, 2, 3}) job.agent_at(rank).cut_off_since.reset();
  job.elapse(15s);
  EXPECT_TRUE(job.trains());
  EXPECT_EQ(job.members(), before);
  EXPECT_EQ(job.status().attempt, 1);
  job.expect_counts(0, 0, 0);
}

TEST(Members, MoreThanHalfAreReplacedOnceKubernetesSaysThatTheirMachinesAreGone) {
  Running job;
  for (const int rank : {0, 1, 2}) job.agent_at(rank).down_since = job.now;
  job.elapse(70s);
  EXPECT_THAT(job.members(), ElementsAre("llama-0-m4", "llama-0-m5", "llama-0-m6", "llama-0-3"));
  EXPECT_TRUE(job.trains());
}

TEST(Members, ALonePodWaitsForKubernetesButNotForItsTolerations) {
  Running job(R"({"nodes": 1})");
  job.agent_at(0).down_since = job.now;
  job.elapse(45s);
  job.expect_counts(0, 0, 0);
  job.elapse(20s);
  EXPECT_TRUE(job.trains());
  job.expect_counts(1, 0, 1);
}

TEST(Members, FrozenAgentsAreRetiredThoughNoneIsLeftToMissThem) {
  for (const int nodes : {1, 3}) {
    Running job(strformat(R"({{"nodes": {}}})", nodes));
    for (int rank = 0; rank < nodes; ++rank) job.agent_at(rank).is_frozen = true;
    job.elapse(38s);
    job.expect_counts(0, 0, 0);
    // Of three, the last is missed only once a replacement has waited for it.
    job.elapse(nodes == 1 ? 20s : 60s);
    EXPECT_TRUE(job.trains()) << job.status().message;
    EXPECT_EQ(job.status().restarts, 0);
  }
}

TEST(Members, FrozenAgentsEndASetThatHasNoRoster) {
  for (const int nodes : {1, 3}) {
    Running job(strformat(R"({{"nodes": {}, "restart": {{"mode": "Recreate"}}}})", nodes));
    for (int rank = 0; rank < nodes; ++rank) job.agent_at(rank).is_frozen = true;
    job.elapse(38s);
    EXPECT_EQ(job.status().disruptions, 0);
    job.elapse(80s);
    EXPECT_TRUE(job.trains()) << job.status().message;
    EXPECT_EQ(job.status().disruptions, 1);
    EXPECT_EQ(job.status().restarts, 0);
  }
}

TEST(Members, AnOperatorThatLosesItsRouteRetiresNobody) {
  Running job;
  job.has_route = false;
  job.elapse(300s);
  EXPECT_TRUE(job.trains());
  EXPECT_EQ(job.status().attempt, 0);
}

TEST(Members, ALostSpareDisturbsNothingAndTheirNumberMayChange) {
  Running job(R"({"nodes": 2, "spares": 1})");
  job.agent_of(*job.world.observed.pods.back())->down_since = job.now;
  job.elapse(30s);
  EXPECT_EQ(job.world.observed.pods.back()->name, "llama-0-m3");
  for (const int spares : {3, 0}) {
    job.world.job.spec.spares = spares;
    job.elapse(20s);
    EXPECT_EQ(job.status().spares_ready, spares);
    EXPECT_EQ(job.world.observed.pods.size(), 2 + spares);
  }
  EXPECT_EQ(job.status().attempt, 0);
  job.expect_counts(0, 0, 0);
}

TEST(Members, AReplacementThatDoesNotComeIsNamedAndThenANewSetFollows) {
  Running job(R"({"nodes": 4, "restart": {"replaceTimeoutSeconds": 60}})");
  job.has_quick_kubelets = false;
  job.agent_at(1).down_since = job.now;
  job.elapse(15s);
  job.world.change(job.world.pod(1), [](PodView& pod) {
    pod.obstacle =
        std::make_shared<PodNote>(PodNote{kUnschedulable, "cannot be scheduled: no GPU"});
  });
  job.elapse(5s);
  EXPECT_EQ(job.status().message, "pod llama-0-m4 cannot be scheduled: no GPU");
  job.elapse(60s);
  job.has_quick_kubelets = true;
  job.elapse(60s);
  EXPECT_TRUE(job.trains());
  job.expect_counts(1, 0, 1);
}

TEST(Members, AReplacementThatIsGivenToADeadMachineIsReplacedElsewhere) {
  Running job;
  job.has_quick_kubelets = false;
  job.agent_at(1).exit();
  job.world.remove(job.world.pod(1));
  job.pass();
  job.world.change(job.world.pod(1), [&](PodView& pod) {
    pod.node_name = "dead";
    pod.scheduled_time = std::chrono::floor<std::chrono::seconds>(job.world.now);
    pod.is_acknowledged = false;
  });
  job.elapse(25s);
  EXPECT_EQ(job.world.pod(1).name, "llama-0-m5");
  EXPECT_TRUE(job.world.pod(1).avoided_machines);
}

TEST(Members, TheMachineOfASilentSpareIsAvoidedToo) {
  Running job(R"({"nodes": 2, "spares": 1})");
  job.agent_of(*job.world.observed.pods.back())->down_since = job.now;
  job.elapse(15s);
  EXPECT_TRUE(job.world.observed.pods.back()->avoided_machines);
}

TEST_P(AnyNode, ThatKubernetesHasGivenUpIsReplacedHoweverLongTheSilenceMayBe) {
  Running job(R"({"nodes": 4, "restart": {"silenceSeconds": 3600}})");
  job.agent_at(GetParam()).down_since = job.now;
  job.elapse(70s);
  EXPECT_EQ(job.status().losses.at(0).reason, "NodeLost");
  EXPECT_TRUE(job.trains());
}

TEST(Members, ALonePodsLossIsCountedFromItsSilence) {
  Running alone(R"({"nodes": 1})"), spared(R"({"nodes": 1, "spares": 1})");
  for (Running* job : {&alone, &spared}) {
    job->agent_at(0).down_since = job->now;
    job->elapse(70s);
  }
  EXPECT_GE(alone.status().seconds_lost, 50);
  EXPECT_GE(spared.status().losses.at(0).seconds, 5);
}

TEST(Members, TheTimeLostOutlivesTheCoordinatorThatCountedIt) {
  Running job(R"({"nodes": 4, "spares": 1})");
  job.agent_at(2).down_since = job.now;
  job.elapse(30s);
  const double first = job.status().seconds_lost;
  EXPECT_GE(first, 5);
  job.agent_at(0).down_since = job.now;
  job.elapse(30s);
  EXPECT_NEAR(job.status().seconds_lost, 2 * first, 2);
}

TEST(Members, TimeWithoutAnOperatorDoesNotCountAgainstAReplacement) {
  Running job(R"({"nodes": 2, "restart": {"replaceTimeoutSeconds": 20}})");
  job.agent_at(1).exit();
  job.world.remove(job.world.pod(1));
  job.pass();
  job.is_attentive = job.has_route = false;
  job.elapse(60s);
  job.restart_operator();
  job.is_attentive = job.has_route = true;
  job.elapse(15s);
  EXPECT_TRUE(job.trains());
  job.expect_counts(0, 0, 1);
}

TEST(Members, AReplacementGetsTheQuotaBeforeASpare) {
  Running job(R"({"nodes": 2})");
  job.world.quota = 2;
  job.world.job.spec.spares = 1;
  job.elapse(5s);
  job.agent_at(1).exit();
  job.world.remove(job.world.pod(1));
  job.pass();
  EXPECT_EQ(job.world.pod(1).name, "llama-0-m3");
}

TEST(Members, SparesCannotMountAFolderByRank) {
  const char* mount = R"json({"env": [{"name": "SHARD", "value": "s$(NODE_RANK)"}],
      "volumeMounts": [{"name": "v", "mountPath": "/v", "subPathExpr": "$(SHARD)"}]})json";
  EXPECT_TRUE(parse_job(manifest(R"({"nodes": 2})", mount)).problems.empty());
  EXPECT_THAT(parse_job(manifest(R"({"spares": 1})", mount)).problems.at(0).message,
              HasSubstr("subPathExpr"));
}

TEST(Members, AFirstRosterThatComesJustAfterTheStartEndsNoAttempt) {
  Simulation job(parse_job(manifest(R"({"nodes": 2})")), 1);
  job.has_route = false;
  job.settle();
  job.run_kubelets();
  PodAgent &first = job.agent_at(0), &second = job.agent_at(1);
  for (int turn = 0; first.member().coordinator()->is_joining(); ++turn, job.now += 100ms) {
    ASSERT_LT(turn, 100);
    second.run();
    first.run();
  }
  first.member().follow({.host = first.ip}, job.now);
  for (int turn = 0; turn < 2; ++turn, job.now += 4s) first.run();
  second.run();
  for (const PodAgent* agent : {&first, &second}) {
    ASSERT_NE(agent->ranks, nullptr);
    EXPECT_EQ(agent->ranks->start.attempt, 0);
  }
}

TEST(Members, AReplacementThatItsKubeletHasYetToReportKeepsTheSet) {
  Running job(R"({"nodes": 2})");
  job.world.evict(0);
  job.elapse(20s);
  job.has_quick_kubelets = false;
  job.world.change(job.world.pod(0), [](PodView& pod) { pod.started = false; });
  job.agent_at(1).exit();
  job.world.remove(job.world.pod(1));
  job.pass();
  EXPECT_THAT(job.members(), ElementsAre("llama-0-m2", "llama-0-m3"));
}

TEST(Members, UnderKueueAPodIsMadeOnlyWhenTheGroupHasRoom) {
  Running job(R"({"nodes": 2, "spares": 1})", "queue");
  job.has_quick_kubelets = false;
  job.world.change(job.world.pod(1), [](PodView& pod) { pod.has_running_sidecar = true; });
  job.world.evict(1);
  job.elapse(40s);
  EXPECT_THAT(job.members(), ElementsAre("llama-0-0", "llama-0-m2"));
  EXPECT_EQ(job.world.pods_created, 3);
  job.world.reap();
  EXPECT_EQ(job.world.pods_created, 4);
  EXPECT_TRUE(job.world.releases.empty());
}

}  // namespace
}  // namespace rankwise::simulator
