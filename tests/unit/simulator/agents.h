#pragma once

#include <functional>
#include <map>
#include <set>

#include "agent/coordinator/coordinator.h"
#include "agent/node/node.h"
#include "job/training_job.h"
#include "model_ranks.h"
#include "wire.h"

namespace rankwise::simulator {

using Require = std::function<void(bool holds, const char* property)>;

/// The real Node of one pod, between a model of its ranks and a model of its connection.
class PodAgent final : agent::Machine, agent::Link {
 public:
  PodAgent(agent::LaunchOptions options, const Time& now, Dice& dice);

  const agent::LaunchOptions options;
  ModelRanks* ranks = nullptr;
  agent::Node node;
  /// Its termination message.
  std::optional<protocol::Report> saved_report;
  Wire<agent::ToCoordinator> up;
  Wire<agent::ToAgent> down;
  bool has_joined = false;
  bool is_dead = false;

  /// As by SIGKILL.
  void die();

 private:
  std::unique_ptr<agent::Ranks> start_ranks(const agent::Start& start) override;
  void say(LogLevel, std::string) override {}
  void save_report(const protocol::Report& report) override { saved_report = report; }

  bool is_connected() const override { return has_joined && !loss(); }
  void send(const agent::ToCoordinator& message) override;
  std::vector<agent::ToAgent> take_messages() override;
  std::optional<std::string> loss() const override;
  void close() override { up.close(); }
  Deadline advance(Time now) override;

  const Time& now_;
  Dice& dice_;
  Time heard_at_;
};

/// The agents of one set, with the real Coordinator on node 0.
class SetOfAgents {
 public:
  SetOfAgents(const job::SetRecord& set, bool restarts_in_place, const Time& now, Dice& dice,
              Require require);

  void start(int node_rank);
  /// Null if it has not started, or is dead.
  PodAgent* agent(int node_rank);
  /// Runs all that is due, and returns when more will be.
  Deadline advance();
  /// What the operator hears if it asks now.
  std::optional<protocol::Report> query();

  /// By attempt: the nodes whose rank succeeded without being told to stop.
  std::map<int, std::set<int>> undisturbed_successes;
  bool has_completed = false;

 private:
  Deadline serve();
  void check(const agent::ToAgent& message);

  const job::SetRecord set_;
  const agent::RestartPolicy policy_;
  const Time& now_;
  Dice& dice_;
  Require require_;
  std::map<int, PodAgent> agents_;
  std::optional<agent::Coordinator> coordinator_;
  int charges_ = 0;
  bool has_finished_ = false;
};

}  // namespace rankwise::simulator
