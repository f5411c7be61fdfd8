// Notices, health checks and losses that stop being finite.
#include "running.h"

namespace rankwise::simulator {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class NoticedJob : public testing::TestWithParam<std::tuple<std::string, int>> {};
INSTANTIATE_TEST_SUITE_P(Notices, NoticedJob,
                         testing::Values(std::tuple(R"({"nodes": 3})", 2),
                                         std::tuple(R"({"nodes": 3})", 0),
                                         std::tuple(R"({"nodes": 1})", 0),
                                         std::tuple(R"({"nodes": 3, "spares": 1})", 1),
                                         std::tuple(R"({"nodes": 3, "elastic": {}})", 0)));

TEST_P(NoticedJob, TrainsOnUntilTheReplacementIsReadyAndThenPausesOnce) {
  const auto [spec, rank] = GetParam();
  Running job(spec);
  const int nodes = job.status().set->size();
  const PodView leaving = job.world.pod(rank);
  const bool has_spare = job.status().spares_ready > 0;
  job.machines = nodes;
  job.world.give_notice(leaving.node_name, Notice{"the taint gone", 120s});
  job.elapse(1min);
  if (!has_spare) {
    EXPECT_EQ(std::tuple(job.status().attempt, job.world.pods_created), std::tuple(0, nodes + 1));
    EXPECT_THAT(job.status().message, HasSubstr("which has the taint gone"));
  }
  job.machines = 1000;
  job.elapse(20s);
  EXPECT_TRUE(job.trains());
  EXPECT_EQ(job.world.pod(rank).name, "llama-0-m" + std::to_string(nodes));
  EXPECT_EQ(job.agent_of(leaving), nullptr);
  EXPECT_EQ(job.agent_at(0).ranks->start.assignment.former_vaults.size(), 1);
  EXPECT_EQ(std::tuple(job.status().attempt, job.kills(), job.status().losses.at(0).reason),
            std::tuple(1, 0, kNotice));
  job.expect_counts(0, 0, 1);
}

TEST(Notices, AMemberWithNoReplacementLeavesInTime) {
  for (const char* spec : {R"({"nodes": 3})", R"({"nodes": 3, "elastic": {}})"}) {
    Running job(spec);
    job.machines = 2;
    job.world.give_notice("node-1", Notice{"the taint gone", 120s});
    EXPECT_NEAR(job.await([&] { return !job.status().losses.empty(); }).count(), 92, 4);
    EXPECT_EQ(std::tuple(job.status().losses.at(0).reason, job.kills()), std::tuple(kNotice, 0));
    if (job.world.job.spec.elastic) job.await_size(2);
  }
}

TEST(Notices, OneThatIsWithdrawnCostsNothing) {
  Running job;
  job.machines = 4;
  job.world.give_notice("node-1", Notice{"the condition Bad"});
  job.elapse(1h);
  job.world.give_notice("node-1", std::nullopt);
  job.elapse(10s);
  EXPECT_EQ(std::tuple(job.status().attempt, job.world.observed.pods.size(),
                       job.status().avoided_nodes.size()),
            std::tuple(0, 4, 0));
}

std::string checked(int nodes, const char* more = "") {
  return R"({"healthCheck": {"command": ["check"]}, "nodes": )" + std::to_string(nodes) + more +
         "}";
}

TEST(HealthChecks, ABadMachineNeverGetsRanksAndIsNamed) {
  for (const int bad : {0, 2}) {
    Checked job(checked(4));
    job.is_healthy = [&](MemberId member) {
      return member != MemberId{bad} || job.status().set->number > 0;
    };
    job.await([&] { return job.status().has_passed_check && job.trains(); });
    const AvoidedNode& node = job.status().avoided_nodes.at(0);
    EXPECT_EQ(std::tuple(node.node_name, node.reason),
              std::tuple("node-" + std::to_string(bad), kHealthCheck));
    EXPECT_THAT(node.message, HasSubstr("GPU 3 is wrong"));
    EXPECT_EQ(std::tuple(job.status().restarts, job.status().disruptions), std::tuple(0, 1));
  }
}

TEST(HealthChecks, ManyBadMachinesInALargeJobAreNoVerdict) {
  Checked job(checked(16));
  job.is_healthy = [](MemberId member) { return static_cast<int>(member) % 4 != 3; };
  job.await([&] { return job.status().has_passed_check && job.trains(); });
  EXPECT_EQ(job.status().avoided_nodes.size(), 5);
}

TEST(HealthChecks, OneThatFailsEverywhereEndsTheJobEarly) {
  for (const auto& [nodes, more, most_pods] : {std::tuple(1, "", 3),
                                               {2, "", 4},
                                               {8, "", 8},
                                               {8, R"(, "elastic": {})", 8},
                                               {3, R"(, "restart": {"mode": "Recreate"})", 3}}) {
    Checked job(checked(nodes, more));
    job.is_healthy = [](MemberId) { return false; };
    job.await([&] { return job.status().is_finished(); });
    EXPECT_EQ(job.status().reason(), "HealthCheckFailed");
    EXPECT_THAT(job.status().message, HasSubstr("GPU 3 is wrong"));
    EXPECT_LE(job.world.pods_created, most_pods);
  }
}

TEST(HealthChecks, SparesThatKeepFailingNeitherEndTheJobNorWalkTheCluster) {
  Checked job(checked(2, R"(, "spares": 1)"));
  job.is_healthy = [](MemberId member) { return member < MemberId{2}; };
  job.elapse(30min);
  EXPECT_TRUE(job.trains());
  EXPECT_EQ(job.world.pods_created, 2 + 3);
}

void fail_rank(Checked& job, int node_rank, protocol::Failure failure) {
  const int attempt = job.status().attempt;
  job.promises.note_failure(0, attempt);
  job.agent_at(node_rank).ranks->fail(job.now, false, std::move(failure));
  job.await([&] {
    return job.status().is_finished() || (job.status().attempt > attempt && job.trains());
  });
}

TEST(HealthChecks, RunAfterACudaErrorOrASecondFailureAndOnlyTheyCondemn) {
  Running job(checked(3, R"(, "restart": {"limit": 9})"));
  const auto checks = [&] {
    return std::vector{job.agent_at(0).checks, job.agent_at(1).checks, job.agent_at(2).checks};
  };
  fail_rank(job, 1, {.exit_code = 1, .log_tail = "ValueError"});
  EXPECT_THAT(checks(), ElementsAre(1, 1, 1));
  fail_rank(job, 1, {.exit_code = 1, .log_tail = "ValueError"});
  fail_rank(job, 2, {.exit_code = 1, .log_tail = "CUDA error: an illegal memory access"});
  EXPECT_THAT(checks(), ElementsAre(1, 2, 2));
  EXPECT_TRUE(job.status().avoided_nodes.empty());

  job.agent_at(0).is_healthy = false;
  fail_rank(job, 0, {.exit_code = 1, .log_tail = "uncorrectable ECC error"});
  EXPECT_THAT(job.members(), ElementsAre("llama-0-m3", "llama-0-1", "llama-0-2"));
  job.expect_counts(0, 4, 1);
}

protocol::Failure diverged_at(std::int64_t step) {
  return {.reason = protocol::FailureReason::non_finite,
          .exit_code = 1,
          .divergence = {{0, step, step - 1}}};
}

TEST(NonFinite, EveryLaterAttemptIsToldAndARecurrenceEndsTheJob) {
  Running job(R"({"nodes": 2, "restart": {"limit": 9, "nonFiniteSteps": 1}})");
  fail_rank(job, 1, diverged_at(50));
  fail_rank(job, 1, diverged_at(70));
  job.world.evict(0);
  job.await([&] { return job.status().attempt == 3 && job.trains(); });
  EXPECT_THAT(job.agent_at(0).ranks->start.assignment.divergences,
              ElementsAre(protocol::Divergence{0, 50, 49}, protocol::Divergence{1, 70, 69}));
  fail_rank(job, 0, diverged_at(70));
  EXPECT_EQ(job.status().reason(), "NonFiniteLoss");
  EXPECT_THAT(job.status().message, HasSubstr("at step 70 again"));
}

}  // namespace
}  // namespace rankwise::simulator
