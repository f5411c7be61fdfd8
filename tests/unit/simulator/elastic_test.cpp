#include "running.h"

namespace rankwise::simulator {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kTwoToFour = R"({"nodes": 4, "elastic": {"minNodes": 2}})";

void lose_for_good(Checked& job, int node_rank) {
  job.machines = job.status().set->size() - 1;
  job.world.evict(node_rank);
}

TEST(Elastic, ShrinksInTheSamePodsAndGrowsBack) {
  Running job(kTwoToFour);
  lose_for_good(job, 1);
  job.await_size(3);
  EXPECT_THAT(job.members(), ElementsAre("llama-0-0", "llama-0-3", "llama-0-2"));
  job.elapse(20min);
  EXPECT_EQ(job.status().world_size, 3);
  EXPECT_THAT(job.status().message, HasSubstr("on 3 of 4 nodes; the spare llama-0-m4 has no room"));
  job.machines = 4;
  job.await_size(4);
  EXPECT_THAT(job.members(), ElementsAre("llama-0-0", "llama-0-3", "llama-0-2", "llama-0-m4"));
  job.expect_counts(0, 0, 1);
  EXPECT_EQ(std::tuple(job.status().attempt, job.kills()), std::tuple(2, 0));
}

TEST(Elastic, GoesOnWithoutTheCoordinatorsMachine) {
  Running job(kTwoToFour);
  job.machines = 3;
  job.agent_at(0).down_since = job.now;
  EXPECT_LE(job.await_size(3), 12s);
  EXPECT_THAT(job.members(), ElementsAre("llama-0-3", "llama-0-1", "llama-0-2"));
}

TEST(Elastic, TakesOnlyAllowedSizesAndKeepsTheRestWaiting) {
  Running job(R"({"nodes": 4, "elastic": {"sizes": [2, 4]}})");
  lose_for_good(job, 0);
  job.await_size(2);
  const PodAgent& first = job.agent_at(0);
  EXPECT_EQ(first.ranks->start.assignment.former_vaults.size(), 1);
  job.elapse(1min);
  job.await([&] { return job.status().spares_ready == 1; });
  job.machines = 4;
  job.await_size(4);
  EXPECT_EQ(job.world.pods_created, 5);
}

TEST(Elastic, WaitsBelowItsMinimum) {
  Running job(R"({"nodes": 2, "elastic": {"minNodes": 2}})");
  lose_for_good(job, 1);
  job.elapse(1min);
  EXPECT_EQ(std::tuple(job.status().phase, job.status().set->size()),
            std::tuple(Phase::restarting, 2));
  job.replace_spec(R"({"nodes": 2, "elastic": {"minNodes": 1}})");
  job.await_size(1);
}

TEST(Elastic, ScalesBothWaysAtAStepsEnd) {
  Running job(kTwoToFour);
  job.has_quick_kubelets = false;
  job.replace_spec(R"({"nodes": 2, "elastic": {"minNodes": 2}})");
  job.elapse(10s);
  EXPECT_EQ(
      std::ranges::count_if(job.world.observed.pods, [](auto& pod) { return pod->is_going(); }), 0)
      << "the snapshots of the pods that leave have yet to be read";
  job.has_quick_kubelets = true;
  job.await([&] { return job.world.observed.pods.size() == 2; });
  EXPECT_EQ(job.agent_at(0).ranks->start.assignment.former_vaults.size(), 2);
  job.replace_spec(R"({"nodes": 6, "elastic": {"minNodes": 2}})");
  job.await_size(6);
  job.expect_counts(0, 0, 0);
  EXPECT_EQ(job.kills(), 0);
}

class FirstStart : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Elastic, FirstStart, testing::Values(0, 3));

TEST_P(FirstStart, WaitsForTheFullSizeAndThenGoesAhead) {
  Checked job(kTwoToFour);
  job.machines = 3;
  job.has_quick_kubelets = false;
  job.settle();
  for (int rank = 0; rank < 4; ++rank) {
    if (rank != GetParam()) job.start(job.world.pod(rank));
  }
  job.has_quick_kubelets = true;
  EXPECT_NEAR(job.await_size(3).count(), 33, 4);
  job.machines = 4;
  job.await_size(4);
  EXPECT_EQ(job.world.pods_created, 4);
  job.expect_counts(0, 0, 0);
}

TEST(Elastic, StartsWithWhatAQuotaAllows) {
  Checked job(kTwoToFour);
  job.world.quota = 2;
  job.await([&] { return job.trains(); });
  EXPECT_THAT(job.members(), ElementsAre("llama-0-0", "llama-0-1"));
  job.world.quota = 4;
  job.await_size(4);
  job.expect_counts(0, 0, 0);
}

TEST(Elastic, GrowsEverMoreSlowlyWhileItsSizeFlaps) {
  Running job(kTwoToFour);
  std::vector<long> waits;
  for (int i = 0; i < 4; ++i) {
    lose_for_good(job, 3);
    job.await_size(3);
    job.machines = 4;
    waits.push_back(job.await_size(4).count());
  }
  using testing::AllOf, testing::Gt, testing::Le;
  EXPECT_THAT(waits, ElementsAre(Le(10), AllOf(Gt(20), Le(35)), AllOf(Gt(50), Le(65)),
                                 AllOf(Gt(110), Le(125))));
  job.elapse(11min);
  lose_for_good(job, 3);
  job.await_size(3);
  job.machines = 4;
  EXPECT_LE(job.await_size(4), 10s);
}

TEST(Elastic, UnderKueueIsAdmittedAtItsMinimumAndFollowsTheQuota) {
  Checked job(R"({"nodes": 6, "elastic": {"sizes": [2, 3, 6], "waitSeconds": 1}})", "queue");
  job.queue_quota = 5;
  job.await([&] { return job.trains(); });
  EXPECT_EQ(job.status().set->nodes, 2);
  job.await_size(3);
  job.elapse(1min);
  EXPECT_THAT(job.status().message, HasSubstr("on 3 of 6 nodes; waiting for Kueue"));
  job.queue_quota = 6;
  job.await_size(6);
  job.queue_quota = 3;
  job.preempt(job.world.pod(5).increment);
  job.await_size(3);
  job.elapse(1min);
  EXPECT_EQ(job.status().set->roster->increments.size(), 2);
  job.expect_counts(0, 0, 1);
}

}  // namespace
}  // namespace rankwise::simulator
