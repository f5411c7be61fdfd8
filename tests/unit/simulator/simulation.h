#pragma once

#include <functional>
#include <list>
#include <unordered_map>

#include "pod_agent.h"
#include "promises.h"
#include "unit/operator/job/world.h"

namespace rankwise::simulator {

/// One job in virtual time: the real reconciler, coordinators and nodes, among models of the API
/// server, the kubelets, the network and the operator's questions. Each pod has a machine of its
/// own.
class Simulation : public Surroundings {
 public:
  Simulation(job::Job job, unsigned seed);

  job::World world;
  Promises promises{world};
  /// From the operator to pods.
  bool has_route = true;
  /// The operator makes a pass whenever it has news. Otherwise only `pass` makes one.
  bool is_attentive = true;
  /// Kubelets start and remove pods at once. Otherwise only `run_kubelets` does.
  bool has_quick_kubelets = true;
  /// Pods beyond this many cannot be scheduled.
  int machines = 1000;
  /// Pods beyond this many wait for Kueue, unless they are of the set's own group.
  int queue_quota = 1000;
  /// For the machine of a pod that is about to start.
  std::function<bool(MemberId)> is_healthy = [](MemberId) { return true; };
  std::list<PodAgent> agents;

  /// What the real cores have done so far.
  struct Effort {
    std::size_t messages = 0, questions = 0, passes = 0;
    Seconds in_passes{0};
  };
  Effort effort;

  const job::Status& status() const { return world.status(); }
  /// Null without a running one.
  PodAgent* agent_of(const job::PodView& pod);
  PodAgent& agent_at(int node_rank) { return *agent_of(world.pod(node_rank)); }

  void elapse(std::chrono::milliseconds duration);
  /// The operator dies after `actions` of them.
  void pass(int actions = 1000);
  void settle();
  void restart_operator();
  /// As from an operator that has lost its lease and does not know it yet.
  void hand_over_an_old_roster();

  void run_kubelets();
  void start(const job::PodView& pod);
  void crash(const job::PodView& pod);
  void succeed(PodAgent& agent);
  /// Kueue takes back that increment.
  void preempt(int increment);

 private:
  PodAgent* find(int set, const std::string& host) override;
  void require(bool holds, const char* promise) override { promises.require(holds, promise); }
  void overhear(PodAgent& from, const std::vector<agent::Outgoing>& messages) override;
  /// These two return whether anything changed.
  bool follow_agents();
  bool ask_agents();
  void schedule(const job::PodView& pod);
  /// Node 0's ranks read the former members' snapshots, take one of their own, and release those.
  void take_snapshots(const PodAgent& agent);

  std::unordered_map<std::string, PodAgent*> agents_by_uid_;
  Deadline next_question_;
  /// By member: when a question that will get no answer was put, and what it will come to.
  std::map<MemberId, std::pair<job::Time, job::Contact::Answer>> unanswered_;
  std::vector<std::pair<int, protocol::Handover>> handovers_;
};

}  // namespace rankwise::simulator
