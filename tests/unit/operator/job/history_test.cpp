// Random histories of pods, agents, users and a mortal operator, against what must always hold.
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "manifests.h"
#include "world.h"

namespace rankwise::job {
namespace {

using namespace std::chrono_literals;
using protocol::Outcome;

constexpr int kShards = 4;
constexpr int kHistories = 100'000;
constexpr int kEventsPerHistory = 30;

class History {
 public:
  History(const Job& job, unsigned seed) : random_(seed), world_(job) {
    Spec& spec = world_.job.spec;
    spec.nodes = 1 + pick(3);
    spec.launch = pick(3) == 0 ? Launch::direct : Launch::ranks;
    spec.restart.limit = pick(4);
    spec.gang = pick(4) == 0 ? "Volcano" : "";
    if (pick(8) == 0) spec.active_deadline = 60s;
  }

  /// What went wrong, or nothing.
  std::string run() {
    for (int event = 0; event < kEventsPerHistory && fault_.empty(); ++event) {
      happen();
      // Events pile up unseen, are seen twice, or are acted on only in part.
      for (int passes = pick(3); passes > 0; --passes) pass(pick(5) == 0 ? pick(3) : 1000);
    }
    if (fault_.empty()) come_to_rest();
    return fault_;
  }

  const Status& status() const { return world_.status(); }

 private:
  int pick(int choices) { return static_cast<int>(random_() % choices); }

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
      world_.now += std::chrono::milliseconds(pick(20'000));
    } else if (kind == 16) {
      world_.restart_operator();
    } else if (kind == 17 && !told_.empty()) {
      world_.observed.reports = {told_[pick(static_cast<int>(told_.size()))]};  // however stale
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
    if (pod.deletion_time || pick(12) == 0) return world_.remove(pod);
    if (!pod.started) return world_.start(pod);
    if (pod.exit) return;
    const int kind = pick(8);
    if (kind == 0) {
      failed_attempts_.insert(attempt_of(pod.set));
      if (!world_.job.spec.has_agent()) return world_.exit(pod, {1, true});
      world_.exit(pod, {137, true, "Error", "", {}, agents_of(pod.set)});
      if (agents_of(pod.set).outcome == Outcome::running)
        agents_of(pod.set).outcome = Outcome::peer_lost;
    } else if (!world_.job.spec.has_agent()) {
      world_.exit(pod, {0, true});
    } else {
      run_agents(pod, kind);
    }
  }

  /// The set's coordinator decides once, and each agent exits with what it decided.
  void run_agents(const PodView& pod, int kind) {
    protocol::Report& report = agents_of(pod.set);
    if (report.outcome != Outcome::running) {
      return world_.exit(pod,
                         {report.outcome == Outcome::completed ? 0 : 1, true, "", "", {}, report});
    }
    if (kind < 3) {
      report.outcome = kind == 1 ? Outcome::completed : Outcome::stopped;
    } else {
      failed_attempts_.insert(attempt_of(pod.set));
      report.failures.push_back({report.attempt, 0, pod.node_rank, "Error", 1});
      if (report.restarts >= sets_.at(pod.set).restart_limit) {
        report.outcome = Outcome::failed;
      } else if (++report.restarts; kind == 3) {
        report.outcome = Outcome::recreate;
      } else {
        ++report.attempt;
      }
    }
    told_.push_back({pod.set, report});
  }

  void run_kubelet() {
    for (const PodPointer& pod : std::vector(world_.observed.pods)) {
      if (pod->deletion_time) {
        world_.remove(*pod);
      } else if (!pod->started) {
        world_.start(*pod);
      }
    }
  }

  protocol::Report& agents_of(int number) {
    const SetRecord& set = sets_.at(number);
    const protocol::Report first{Outcome::running, set.first_attempt, set.restarts_before};
    return agents_.try_emplace(number, first).first->second;
  }

  std::pair<int, int> attempt_of(int set) { return {set, agents_of(set).attempt}; }

  void pass(int actions) {
    const Status before = status();
    const int created = world_.pods_created;
    world_.step(actions);
    if (status().set) sets_.try_emplace(status().set->number, *status().set);
    check_counts(before);
    check_outcome(before);
    if (world_.pods_created > created) check_pods();
  }

  void check_counts(const Status& before) {
    const Status& now = status();
    require(now.restarts >= before.restarts && now.attempt >= before.attempt &&
                now.disruptions >= before.disruptions,
            "counts never fall");
    require(now.restarts <= world_.job.spec.restart.limit, "restarts stay within the limit");
    require(std::cmp_less_equal(now.restarts, failed_attempts_.size()),
            "an attempt is charged once");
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
      require(agents_of(now.set->number).outcome == Outcome::completed, "only the agents complete");
    } else if (now.reason() == "RestartLimitExceeded") {
      require(std::cmp_greater(failed_attempts_.size(), world_.job.spec.restart.limit),
              "the whole budget is there to be used");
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

  /// Left alone, with passes only when it asks for them, a job runs, is suspended or is over.
  void come_to_rest() {
    world_.quota = 1000;
    for (int round = 0; round < 12; ++round) {
      world_.settle();
      const bool is_quiet = std::ranges::all_of(world_.observed.pods, [](const PodPointer& pod) {
        return pod->started && !pod->deletion_time;
      });
      if (is_quiet && !world_.last.look_again) break;
      is_quiet ? world_.wait(*world_.last.look_again - world_.now) : run_kubelet();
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

  std::minstd_rand random_;
  World world_;
  std::map<int, SetRecord> sets_;
  std::map<int, protocol::Report> agents_;
  std::vector<SetReport> told_;
  /// By set and attempt.
  std::set<std::pair<int, int>> failed_attempts_;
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
