#pragma once

#include <optional>
#include <string>

#include "agent/link/coordinator_link.h"
#include "agent/process/attempt.h"

namespace rankwise::agent {

/// Does on one node what the coordinator says, and ends by itself only when it cannot ask.
class Agent {
 public:
  Agent(const NodeServices& services, CoordinatorLink& link);

  /// Stops the whole job. Ranks still running as `grace_period` nears its end are killed.
  void stop(int signal, Seconds grace_period);
  bool is_stopping() const { return stop_.has_value(); }
  void signal_ranks(int signal);
  /// Ends this node as lost, without waiting for its ranks.
  void abandon(const std::string& reason);

  /// Returns when to call it next.
  Deadline advance(Time now);
  /// Set once no rank is left.
  const std::optional<LaunchResult>& result() const { return result_; }

 private:
  void on(const Refusal& refusal);
  void on(const Welcome& welcome);
  void on(const Ping& ping);
  void on(const Start& start);
  void on(const Halt& halt);
  void on(const Charged& charged);
  void on(const Stop& stop);
  void on(const Finish& finish);

  int node_rank() const { return welcome_ ? welcome_->node_rank : services_.options.node_rank; }
  void begin_stopping(const Stop& stop, Seconds grace_period);
  Deadline advance_attempt(Time now);
  void kill_stragglers();
  void note_save_cut_short(std::string_view cause);
  void finish_alone(protocol::Outcome outcome, int lost_node, std::string message, int exit_code);
  void conclude();
  void save_report();

  NodeServices services_;
  CoordinatorLink& link_;
  std::optional<Welcome> welcome_;
  std::optional<Attempt> attempt_;
  protocol::Report report_;

  std::optional<Stop> stop_;
  Deadline kill_at_ = kNoDeadline;
  Deadline leave_at_ = kNoDeadline;
  std::optional<Finish> finish_;
  std::optional<LaunchResult> result_;
};

}  // namespace rankwise::agent
