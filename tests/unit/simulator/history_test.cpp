// Random histories of pods, ranks, machines, networks, users and a mortal operator.
#include <gtest/gtest.h>

#include <algorithm>
#include <csignal>

#include "simulation.h"
#include "unit/operator/job/manifests.h"

namespace rankwise::simulator {
namespace {

using namespace std::chrono_literals;
using namespace job;

constexpr int kShards = 8;
constexpr int kHistories = 100'000;
constexpr int kEventsPerHistory = 30;

class History : public Simulation {
 public:
  History(const Job& job, unsigned seed) : Simulation(job, seed) {
    Spec& spec = world.job.spec;
    spec.nodes = 1 + pick(4);
    spec.launch = pick(5) == 0 ? Launch::direct : Launch::ranks;
    spec.restart.limit = pick(4);
    spec.restart.in_place = pick(6) != 0;
    spec.restart.replace_timeout = pick(4) == 0 ? 30s : 600s;
    spec.spares = spec.has_members() ? pick(3) : 0;
    spec.gang = pick(4) == 0 ? "Volcano" : "";
    if (pick(6) == 0) world.job.kueue_queue = "queue";
    if (pick(8) == 0) spec.active_deadline = 60s;
    if (spec.has_members() && pick(2) == 0) make_elastic(spec);
    if (spec.has_agent() && pick(4) == 0) spec.health_check = {"check"};
    is_healthy = [this](MemberId) { return is_calm_ || pick(8) != 0; };
    has_route = pick(6) != 0;
    if (pick(3) != 0) elapse(8s);
    has_quick_kubelets = false;
  }

  /// The promise that was broken, or nothing.
  std::string run() {
    for (int event = 0; event < kEventsPerHistory && is_well(); ++event) {
      is_attentive = pick(4) != 0;
      happen();
      is_attentive = false;
      elapse(0ms);
      // Events pile up unseen, are seen twice, or are acted on only in part.
      for (int passes = pick(3); passes > 0; --passes) pass(pick(5) == 0 ? pick(3) : 1000);
    }
    if (is_well()) come_to_rest();
    if (is_well() && !world.job.spec.suspend && pick(4) == 0) run_to_the_end();
    return promises.broken();
  }

 private:
  int pick(std::size_t choices) { return dice.pick(choices); }
  bool is_well() const { return promises.broken().empty(); }

  void make_elastic(Spec& spec) {
    least_ = 1 + pick(2);
    skipped_size_ = pick(3) == 0 ? 3 : 0;
    spec.elastic = {.wait = pick(2) == 0 ? 2s : 30s};
    scale(spec, 1 + pick(5));
    if (pick(3) == 0) machines = 1 + pick(4);
  }

  void scale(Spec& spec, int nodes) const {
    spec.elastic->sizes.clear();
    for (int size = least_; size <= std::max(nodes, least_); ++size) {
      if (size != skipped_size_) spec.elastic->sizes.push_back(size);
    }
    spec.nodes = spec.elastic->sizes.back();
  }

  void change_the_cluster() {
    const int kind = pick(6);
    if (kind == 0) machines = pick(2) == 0 ? 1 + pick(4) : 1000;
    if (kind == 1) queue_quota = pick(2) == 0 ? 1 + pick(4) : 1000;
    if (kind < 2 || world.observed.pods.empty()) return;
    const PodPointer pod = world.observed.pods[pick(world.observed.pods.size())];
    if (kind == 2 && pod->increment >= 0) return preempt(pod->increment);
    if (!pod->started) return;
    const auto lead_time =
        pick(2) == 0 ? std::nullopt : std::optional(std::chrono::seconds(10 + pick(60)));
    world.give_notice(pod->node_name,
                      kind == 3 ? std::nullopt : std::optional(Notice{"a taint", lead_time}));
  }

  void happen() {
    const int kind = pick(30);
    if (kind < 11 && !world.observed.pods.empty()) {
      befall(*PodPointer(world.observed.pods[pick(world.observed.pods.size())]));
    } else if (kind < 14) {
      run_kubelets();
    } else if (kind < 20) {
      elapse(std::chrono::milliseconds(pick(kind < 17 ? 3000 : 20'000)));
    } else if (kind == 20) {
      restart_operator();
    } else if (kind == 21) {
      repeat_the_past();
    } else if (kind == 22) {
      world.quota = pick(3) == 0 ? pick(3) : 1000;
    } else if (kind < 25) {
      heal(false);
    } else if (kind < 27) {
      edit(world.job.spec);
    } else {
      change_the_cluster();
    }
  }

  void edit(Spec& spec) {
    if (const int kind = pick(3); kind == 0) {
      spec.suspend = !spec.suspend;
    } else if (kind == 1 && spec.has_members() && world.job.kueue_queue.empty()) {
      spec.spares = pick(3);
    } else if (spec.elastic) {
      scale(spec, 1 + pick(5));
    } else {
      spec.nodes = 1 + pick(3);
      spec.hash = spec.hash_without_roster = std::to_string(spec.nodes);
    }
  }

  void repeat_the_past() {
    hand_over_an_old_roster();
    for (PodAgent& agent : agents) {
      if (agent.saved_report)
        told_.push_back({agent.set, *agent.saved_report, agent.options.member});
    }
    if (!told_.empty()) world.observed.reports = {told_[pick(told_.size())]};  // however stale
  }

  void befall(const PodView& pod) {
    PodAgent* agent = agent_of(pod);
    if (agent != nullptr && !agent->is_reachable()) return befall_ranks(*agent);
    if (pod.deletion_time || pick(20) == 0) {
      // While a set is being created it is simply made again, and its peers give up unexplained.
      if (pod.started && status().set->state == SetState::creating) promises.note_mishap();
      if (agent != nullptr) agent->exit();
      return world.remove(pod);
    }
    if (!pod.started) return start(pod);
    if (pod.exit) return;
    if (pick(12) == 0) return crash(pod);
    if (pick(12) == 0) {
      return world.change(pod, [&](PodView& deleted) {
        deleted.deletion_time = std::chrono::floor<std::chrono::seconds>(world.now + 30s);
      });
    }
    if (agent == nullptr) return world.exit(pod, {0, true});
    pick(3) == 0 ? befall_machine(*agent) : befall_ranks(*agent);
  }

  void befall_machine(PodAgent& agent) {
    promises.note_mishap();
    const int kind = pick(6);
    if (kind == 0 && agent.is_running()) agent.member().node().stop(SIGTERM, 30s, now);
    if (kind == 1) agent.is_frozen = true;
    if (kind == 2 || kind == 3) agent.down_since = now;
    if (kind > 3) agent.cut_off_since = now;
  }

  void befall_ranks(PodAgent& agent) {
    if (agent.down_since || agent.ranks == nullptr || agent.ranks->is_over()) return;
    if (pick(2) == 0) return succeed(agent);
    promises.note_failure(agent.set, agent.ranks->start.attempt);
    if (pick(6) == 0) agent.is_healthy = false;
    agent.ranks->fail(now, pick(4) == 0);
  }

  void heal(bool all) {
    for (PodAgent& agent : agents) {
      if (!all && pick(2) == 0) continue;
      agent.is_frozen = false;
      agent.down_since = agent.cut_off_since = std::nullopt;
    }
  }

  bool is_at_rest() {
    const auto is_settled = [&](const PodPointer& pod) {
      PodAgent* agent = agent_of(*pod);
      return pod->started && !pod->deletion_time &&
             (agent == nullptr || !agent->member().node().is_stopping());
    };
    const bool spares_are_ready =
        !has_route || status().is_finished() ||
        std::ranges::count_if(world.observed.pods, &PodView::is_spare) == status().spares_ready;
    return spares_are_ready && std::ranges::all_of(world.observed.pods, is_settled) &&
           !world.last.look_again && !world.last.questions.is_urgent;
  }

  /// Left alone, a job runs, is suspended or is over.
  void come_to_rest() {
    world.quota = machines = queue_quota = 1000;
    is_calm_ = true;
    heal(true);
    // Under Kueue, or with no roster, nothing relieves a member whose machine never goes.
    if (!has_route || !world.job.kueue_queue.empty() || !world.job.spec.has_members())
      world.observed.notices = std::make_shared<std::map<std::string, Notice>>();
    is_attentive = has_quick_kubelets = true;
    for (int round = 0, calm = 0; calm < 2 && promises.require(round < 100, "it comes to rest");
         ++round) {
      elapse(round < 10 ? 5s : round < 40 ? 15s : 90s);
      settle();
      calm = is_at_rest() ? calm + 1 : 0;
    }
    const std::vector<PodPointer>& pods = world.observed.pods;
    const Spec& spec = world.job.spec;
    if (status().is_finished()) {
      promises.require(std::ranges::all_of(pods, &PodView::terminal),
                       "a finished job holds nothing");
    } else if (spec.suspend) {
      promises.require(pods.empty(), "a suspended job has no pods");
    } else {
      // An operator that reaches no agent cannot ask Kueue for more.
      const int size = has_route || !status().set->kueue ? spec.nodes : status().set->size();
      promises.require(status().phase == Phase::running && status().set->size() == size &&
                           std::ssize(pods) == size + spec.spares,
                       "a job that is neither runs, at its full size");
      promises.require(
          std::ranges::none_of(pods,
                               [&](const PodPointer& pod) {
                                 return world.observed.notices->contains(pod->node_name);
                               }),
          "no pod stays on a machine with a notice");
    }
  }

  /// With ranks that succeed, a job that may run ends.
  void run_to_the_end() {
    for (int round = 0; round < 40 && !status().is_finished(); ++round) {
      for (PodAgent& agent : agents) succeed(agent);
      for (const PodPointer& pod : std::vector(world.observed.pods)) {
        if (!world.job.spec.has_agent() && pod->started && !pod->exit) world.exit(*pod, {0, true});
      }
      elapse(10s);
    }
    promises.require(status().is_finished(), "the job ends");
  }

  std::vector<SetReport> told_;
  int least_ = 1;
  int skipped_size_ = 0;
  bool is_calm_ = false;
};

class Histories : public testing::TestWithParam<int> {};

TEST_P(Histories, KeepEveryPromise) {
  const Job job = parse_job(manifest());
  std::set<std::string> endings, losses;
  for (int seed = 1 + GetParam(); seed <= kHistories; seed += kShards) {
    History history(job, seed);
    ASSERT_EQ(history.run(), "") << "seed " << seed << ": " << to_json(history.status()).dump();
    endings.emplace(history.status().reason());
    for (const MemberLoss& loss : history.status().losses) losses.insert(loss.reason);
  }
  EXPECT_EQ(endings, (std::set<std::string>{"Completed", "DeadlineExceeded", "HealthCheckFailed",
                                            "RestartLimitExceeded", "Running", "Suspended"}));
  for (const char* reason :
       {"Deleted", "Error", "HealthCheck", "Notice", "Silent", "Stopped", "Unreachable"})
    EXPECT_TRUE(losses.contains(reason)) << reason;
}

INSTANTIATE_TEST_SUITE_P(Random, Histories, testing::Range(0, kShards));

}  // namespace
}  // namespace rankwise::simulator
