// Pushes, and what else may change while a job runs.
#include "base/strformat.h"
#include "running.h"

namespace rankwise::simulator {
namespace {

std::string with_code(int revision) {
  return strformat(
      R"({{"nodes": 3, "spares": 1, "workspace": {{"version": "v{0}", "revision": {0}}}}})",
      revision);
}

void expect_code(Running& job, const std::string& version) {
  job.await(
      [&] { return job.trains() && job.agent_at(0).ranks->start.assignment.code == version; });
  for (const int rank : {1, 2}) EXPECT_EQ(job.agent_at(rank).ranks->start.assignment.code, version);
}

void fail(Running& job) {
  job.promises.note_failure(0, job.agent_at(1).ranks->start.attempt);
  job.agent_at(1).ranks->fail(job.now, false);
  job.elapse(5s);
}

TEST(Push, SwitchesAllRanksAtAStepsEndInTheSamePods) {
  Running job(with_code(1));
  const std::vector<std::string> pods = job.members();
  job.replace_spec(with_code(2));
  expect_code(job, "v2");
  EXPECT_EQ(job.members(), pods);
  EXPECT_EQ(job.kills(), 0);
  job.expect_counts(0, 0, 0);
}

TEST(Push, ThatMeetsTheCoordinatorsDeathStillArrives) {
  Running job(with_code(1));
  job.agent_at(0).down_since = job.now;
  job.replace_spec(with_code(2));
  job.elapse(2s);
  job.restart_operator();
  job.elapse(30s);
  expect_code(job, "v2");
  job.expect_counts(0, 0, 1);
}

TEST(Push, ThatFailsAtOnceWaitsUnchargedForTheNextOrForItsBound) {
  Running job(with_code(1));
  for (const int revision : {2, 3}) {
    job.replace_spec(with_code(revision));
    expect_code(job, strformat("v{}", revision));
    fail(job);
    job.elapse(500s);
    EXPECT_EQ(job.status().reason(), "AwaitingPush");
    job.expect_counts(0, 0, 0);
  }
  job.elapse(110s);
  ASSERT_TRUE(job.trains());
  fail(job);
  job.expect_counts(0, 1, 0);
}

TEST(Push, ThatHasRunForAWhileIsRestartedLikeAnyCodeAlsoByALaterCoordinator) {
  Running job(with_code(1));
  job.replace_spec(with_code(2));
  expect_code(job, "v2");
  job.elapse(70s);
  job.agent_at(0).down_since = job.now;
  job.elapse(20s);
  ASSERT_TRUE(job.trains());
  fail(job);
  EXPECT_TRUE(job.trains());
  job.expect_counts(0, 1, 1);
}

TEST(Push, ToPodsThatTheOperatorCannotReachMakesNewOnes) {
  Checked job(with_code(1));
  job.has_route = false;
  job.elapse(20s);
  job.replace_spec(with_code(2));
  job.elapse(60s);
  EXPECT_EQ(job.status().set->roster->code->version, "v2");
  job.expect_counts(1, 0, 0);
}

}  // namespace
}  // namespace rankwise::simulator
