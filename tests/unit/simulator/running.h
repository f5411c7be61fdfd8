#pragma once

#include <gmock/gmock.h>

#include "simulation.h"
#include "unit/operator/job/manifests.h"

namespace rankwise::simulator {

using namespace std::chrono_literals;
using namespace job;

/// A job that must keep every promise.
class Checked : public Simulation {
 public:
  explicit Checked(std::string_view spec, const std::string& queue = "")
      : Simulation(parse_job(manifest(spec)), 1) {
    world.job.kueue_queue = queue;
  }
  ~Checked() override { EXPECT_EQ(promises.broken(), ""); }

  /// Every member has ranks, of one attempt.
  bool trains() {
    if (!status().set) return false;
    std::set<int> attempts;
    for (const PodPointer& pod : world.observed.pods) {
      const PodAgent* agent = agent_of(*pod);
      if (pod->is_spare || pod->deletion_time || pod->set != status().set->number) continue;
      if (agent == nullptr || agent->ranks == nullptr || !agent->is_running()) return false;
      attempts.insert(agent->ranks->start.attempt);
    }
    return attempts.size() == 1 && status().phase == Phase::running;
  }

  std::vector<std::string> members() const {
    std::vector<std::string> names(status().set->size());
    for (int rank = 0; rank < std::ssize(names); ++rank) names[rank] = world.pod(rank).name;
    return names;
  }

  void replace_spec(std::string_view spec) {
    world.job.spec = parse_job(manifest(spec)).spec;
    pass();
  }

  /// Ranks that were not let finish their step.
  int kills() const {
    int count = 0;
    for (const PodAgent& agent : agents) count += agent.kills;
    return count;
  }

  int count_events(std::string_view reason) const {
    return static_cast<int>(std::ranges::count(world.events, reason, &Event::reason));
  }

  /// Second by second, for at most ten minutes.
  std::chrono::seconds await(const std::function<bool()>& holds) {
    std::chrono::seconds waited{0};
    for (; !holds() && waited < 10min; ++waited) elapse(1s);
    EXPECT_TRUE(holds()) << to_json(status()).dump();
    return waited;
  }

  std::chrono::seconds await_size(int nodes) {
    return await([&] { return status().set->size() == nodes && trains(); });
  }

  void expect_counts(int set, int restarts, int disruptions) {
    EXPECT_EQ(std::tuple(status().set->number, status().restarts, status().disruptions),
              std::tuple(set, restarts, disruptions));
  }
};

class Running : public Checked {
 public:
  explicit Running(std::string_view spec = R"({"nodes": 4})", const std::string& queue = "")
      : Checked(spec, queue) {
    elapse(20s);
    EXPECT_TRUE(trains());
  }
};

}  // namespace rankwise::simulator
