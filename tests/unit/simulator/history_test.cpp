// Random histories of pods, ranks, networks, users and a mortal operator, against what must always
// hold. The reconciler, the coordinator and the nodes are the real ones, in virtual time.
#include <gtest/gtest.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <set>

#include "agents.h"
#include "unit/operator/job/manifests.h"
#include "unit/operator/job/world.h"

namespace rankwise::job {
namespace {

using namespace std::chrono_literals;
using simulator::PodAgent;
using simulator::SetOfAgents;

constexpr int kShards = 4;
constexpr int kHistories = 100'000;
constexpr int kEventsPerHistory = 30;

class History {
 public:
  History(const Job& job, unsigned seed) : dice_(seed), world_(job) {
    Spec& spec = world_.job.spec;
    spec.nodes = 1 + pick(3);
    spec.launch = pick(3) == 0 ? Launch::direct : Launch::ranks;
    spec.restart.limit = pick(4);
    spec.restart.in_place = pick(4) != 0;
    spec.gang = pick(4) == 0 ? "Volcano" : "";
    if (pick(8) == 0) spec.active_deadline = 60s;
  }

  /// What went wrong, or nothing.
  std::string run() {
    for (int event = 0; event < kEventsPerHistory && fault_.empty(); ++event) {
      happen();
      elapse(0ms);
      // Events pile up unseen, are seen twice, or are acted on only in part.
      for (int passes = pick(3); passes > 0; --passes) pass(pick(5) == 0 ? pick(3) : 1000);
    }
    if (fault_.empty()) come_to_rest();
    if (fault_.empty() && !world_.job.spec.suspend && pick(4) == 0) run_to_the_end();
    return fault_;
  }

  const Status& status() const { return world_.status(); }

 private:
  int pick(int choices) { return dice_.pick(choices); }

  void require(bool holds, const char* property) {
    if (!holds && fault_.empty()) fault_ = property;
  }

  void happen() {
    const int kind = pick(20);
    if (kind < 11 && !world_.observed.pods.empty()) {
      const PodPointer pod =
          world_.observed.pods[pick(static_cast<int>(world_.observed.pods.size()))];
      befall(*pod);
    } else if (kind < 13) {
      run_kubelet();
    } else if (kind < 16) {
      elapse(std::chrono::milliseconds(pick(20'000)));
    } else if (kind == 16) {
      world_.restart_operator();
    } else if (kind == 17) {
      hear_a_report();
    } else if (kind == 18) {
      world_.quota = pick(3) == 0 ? pick(3) : 1000;
    } else if (Spec& spec = world_.job.spec; pick(2) == 0) {
      spec.suspend = !spec.suspend;
    } else {
      spec.nodes = 1 + pick(3);
      spec.hash = std::to_string(spec.nodes);
    }
  }

  void befall(const PodView& pod) {
    if (pod.deletion_time || pick(12) == 0) return remove(pod);
    if (!pod.started) return start(pod);
    if (pod.exit) return;
    PodAgent* agent = agent_of(pod);
    if (pick(10) == 0) {
      failures_.emplace(pod.set, kWholePod);
      if (agent == nullptr) return world_.exit(pod, {1, true});
      agent->die();
      world_.exit(pod, {137, true, "Error", "", {}, agent->saved_report});
    } else if (agent == nullptr) {
      world_.exit(pod, {0, true});
    } else {
      befall_agent(pod, *agent);
    }
  }

  void befall_agent(const PodView& pod, PodAgent& agent) {
    const int kind = pick(10);
    if (kind == 0) {
      unexplained_.insert(pod.set);
      agent.node.stop(SIGTERM, 30s, clock_);
    } else if (kind == 1 && pod.node_rank != 0) {
      unexplained_.insert(pod.set);
      agent.up.cut();
      agent.down.cut();
    } else if (agent.ranks == nullptr || agent.ranks->is_over()) {
      return;
    } else if (kind < 6) {
      succeed(pod, agent);
    } else {
      failures_.emplace(pod.set, agent.ranks->start.attempt);
      agent.ranks->fail(clock_, kind == 6);
    }
  }

  void succeed(const PodView& pod, PodAgent& agent) {
    agent.ranks->succeed();
    if (agent.ranks->was_told_to_stop) return;
    agents_.at(pod.set).undisturbed_successes[agent.ranks->start.attempt].insert(pod.node_rank);
  }

  void hear_a_report() {
    for (auto& [set, agents] : agents_) {
      if (const auto report = agents.query()) told_.push_back({set, *report});
    }
    if (!told_.empty())
      world_.observed.reports = {told_[dice_.pick(told_.size())]};  // however stale
  }

  void run_kubelet() {
    for (const PodPointer& pod : std::vector(world_.observed.pods)) {
      if (pod->deletion_time) {
        remove(*pod);
      } else if (!pod->started) {
        start(*pod);
      }
    }
  }

  PodAgent* agent_of(const PodView& pod) {
    const auto found = agents_.find(pod.set);
    return found == agents_.end() ? nullptr : found->second.agent(pod.node_rank);
  }

  void start(const PodView& pod) {
    if (world_.job.spec.has_agent()) {
      agents_
          .try_emplace(pod.set, sets_.at(pod.set), world_.job.spec.restart.in_place, clock_, dice_,
                       std::bind_front(&History::require, this))
          .first->second.start(pod.node_rank);
    }
    world_.start(pod);
  }

  void remove(const PodView& pod) {
    if (PodAgent* agent = agent_of(pod)) agent->die();
    // It is simply made again, and nobody tells the operator why its peers gave up.
    if (pod.started && status().set->state == SetState::creating) unexplained_.insert(pod.set);
    world_.remove(pod);
  }

  /// Runs the agents, and the kubelet's part in their stopping and ending.
  void elapse(std::chrono::milliseconds duration) {
    const agent::Time end = clock_ + duration;
    const Time wall_end = world_.now + duration;
    for (Deadline next = clock_; next <= end;) {
      clock_ = std::max(clock_, next);
      world_.now = wall_end - std::chrono::ceil<std::chrono::milliseconds>(end - clock_);
      next = kNoDeadline;
      for (auto& [set, agents] : agents_) next = std::min(next, agents.advance());
      if (follow_agents()) next = clock_;
    }
    clock_ = end;
    world_.now = wall_end;
  }

  /// True if anything changed.
  bool follow_agents() {
    for (const PodPointer& pod : world_.observed.pods) {
      PodAgent* agent = agent_of(*pod);
      if (agent == nullptr) continue;
      if (const auto& result = agent->node.result()) {
        agent->die();
        world_.exit(*pod, {result->exit_code, true, "", "", {}, agent->saved_report});
        return true;
      }
      if ((pod->deletion_time || pod->told_to_stop) && !agent->node.is_stopping()) {
        agent->node.stop(SIGTERM, 30s, clock_);
        return true;
      }
    }
    return false;
  }

  void pass(int actions) {
    const Status before = status();
    const int created = world_.pods_created;
    world_.step(actions);
    if (status().set) sets_.try_emplace(status().set->number, *status().set);
    check_counts(before);
    check_outcome(before);
    if (world_.pods_created > created) check_pods();
  }

  /// Losses with no cause in the cluster are charged from the fourth.
  int chargeable() const {
    return static_cast<int>(failures_.size() + std::max<std::size_t>(unexplained_.size(), 3) - 3);
  }

  void check_counts(const Status& before) {
    const Status& now = status();
    require(now.restarts >= before.restarts && now.attempt >= before.attempt &&
                now.disruptions >= before.disruptions,
            "counts never fall");
    require(now.restarts <= world_.job.spec.restart.limit, "restarts stay within the limit");
    require(now.restarts <= chargeable(), "a failure is charged once");
    require(now.restarts <= now.attempt + 1, "an attempt is charged once");
    require(std::cmp_less_equal(now.disruptions, sets_.size()), "a set is disrupted once");
    require(std::ranges::adjacent_find(now.failures, std::greater_equal(), &Failure::attempt) ==
                now.failures.end(),
            "failures are in order, one for each attempt");
  }

  void check_outcome(const Status& before) {
    const Status& now = status();
    if (before.is_finished()) {
      require(now.conditions == before.conditions && now.phase == before.phase &&
                  now.restarts == before.restarts && now.completion_time == before.completion_time,
              "the outcome is final");
    } else if (now.phase == Phase::succeeded && world_.job.spec.has_agent()) {
      require(agents_.at(now.set->number).has_completed, "only the agents complete");
    } else if (now.reason() == "RestartLimitExceeded") {
      require(chargeable() > world_.job.spec.restart.limit, "the whole budget is there to be used");
    }
  }

  void check_pods() {
    require(!world_.job.spec.suspend && !status().is_finished(), "an idle job gets no pods");
    std::set<std::string> names;
    int alive = 0;
    for (const PodPointer& pod : world_.observed.pods) {
      require(names.insert(pod->name).second, "no pod is created twice");
      const bool is_given_up = pod->deletion_time && (pod->terminal || pod->node_name.empty() ||
                                                      world_.now >= *pod->deletion_time + 15s);
      alive += static_cast<int>(!is_given_up);
    }
    require(alive <= world_.job.spec.nodes, "there are never more pods than nodes");
  }

  void settle() {
    for (auto& [set, agents] : agents_) {
      if (const auto report = agents.query()) world_.observed.reports = {{set, *report}};
    }
    for (int passes = 0; passes < 20; ++passes) {
      const auto before = std::tuple(world_.writes, world_.observed.pods, world_.releases.size());
      pass(1000);
      if (before == std::tuple(world_.writes, world_.observed.pods, world_.releases.size()) &&
          passes > 0)
        return;
    }
    require(false, "passes come to an end");
  }

  /// With ranks that succeed, a job that may run ends.
  void run_to_the_end() {
    for (int round = 0; round < 40 && !status().is_finished(); ++round) {
      run_kubelet();
      elapse(5s);
      for (const PodPointer& pod : std::vector(world_.observed.pods)) {
        PodAgent* agent = agent_of(*pod);
        if (agent != nullptr && agent->ranks != nullptr) succeed(*pod, *agent);
        if (!world_.job.spec.has_agent() && !pod->exit) world_.exit(*pod, {0, true});
      }
      elapse(5s);
      settle();
    }
    require(status().is_finished(), "the job ends");
  }

  /// Left alone, with passes only when it asks for them, a job runs, is suspended or is over.
  void come_to_rest() {
    world_.quota = 1000;
    for (int round = 0; round < 12; ++round) {
      elapse(round == 0 ? 40s : 5s);
      settle();
      const bool is_quiet = std::ranges::all_of(world_.observed.pods, [](const PodPointer& pod) {
        return pod->started && !pod->deletion_time;
      });
      if (is_quiet && !world_.last.look_again) break;
      is_quiet ? elapse(*world_.last.look_again - world_.now) : run_kubelet();
    }
    const std::vector<PodPointer>& pods = world_.observed.pods;
    require(!world_.last.look_again, "it comes to rest");
    if (status().is_finished()) {
      require(std::ranges::all_of(pods, &PodView::terminal), "a finished job holds nothing");
    } else if (world_.job.spec.suspend) {
      require(pods.empty(), "a suspended job has no pods");
    } else {
      require(
          status().phase == Phase::running && std::cmp_equal(pods.size(), world_.job.spec.nodes),
          "a job that is neither runs");
    }
  }

  static constexpr int kWholePod = -1;

  simulator::Dice dice_;
  agent::Time clock_{1h};
  World world_;
  std::map<int, SetRecord> sets_;
  std::map<int, SetOfAgents> agents_;
  std::vector<SetReport> told_;
  /// By set and attempt, or kWholePod.
  std::set<std::pair<int, int>> failures_;
  /// The sets in which an agent was signalled or cut off.
  std::set<int> unexplained_;
  std::string fault_;
};

class Histories : public testing::TestWithParam<int> {};

TEST_P(Histories, KeepEveryPromise) {
  const Job job = parse_job(manifest());
  std::set<std::string> endings;
  for (int seed = 1 + GetParam(); seed <= kHistories; seed += kShards) {
    History history(job, seed);
    ASSERT_EQ(history.run(), "") << "seed " << seed << ": " << to_json(history.status()).dump();
    endings.emplace(history.status().reason());
  }
  EXPECT_EQ(endings, (std::set<std::string>{"Completed", "DeadlineExceeded", "RestartLimitExceeded",
                                            "Running", "Suspended"}));
}

INSTANTIATE_TEST_SUITE_P(Random, Histories, testing::Range(0, kShards));

}  // namespace
}  // namespace rankwise::job
