#pragma once

#include <optional>
#include <string>

#include "agent/launch.h"
#include "agent/node/uplink.h"

namespace rankwise::agent {

/// A failure of the agent itself, which no restart would mend.
protocol::Failure start_error(int attempt, int node_rank, const std::string& message);

/// Does on one node what the coordinator says. When it loses the coordinator it kills its ranks,
/// and then ends, or with a roster dials again. Pure: it is told the time, and acts only through
/// its seams.
class Node {
 public:
  Node(const LaunchOptions& options, Machine& machine, Link& link, Time now);

  /// This node leaves, which stops every rank of the job. Those still running as `grace_period`
  /// nears its end are killed.
  void stop(int signal, Seconds grace_period, Time now);
  bool is_stopping() const { return is_leaving_; }
  bool has_ranks() const { return ranks_ != nullptr; }
  /// The end of what its ranks had written when it was last asked.
  const std::string& last_words() const { return last_words_; }
  void follow(const protocol::Handover& handover, Time now);
  int term() const { return uplink_.term(); }
  /// With a Presence, once it has a roster.
  protocol::Report report(Time now) const;
  void signal_ranks(int signal);
  /// Ends this node as lost, without waiting for its ranks.
  void abandon(const std::string& reason);

  /// Returns when to call it next.
  Deadline advance(Time now);
  /// Set once no rank is left.
  const std::optional<LaunchResult>& result() const { return result_; }

 private:
  void on(const Refusal& refusal, Time now);
  void on(const Ping& ping, Time now);
  void on(const Start& start, Time now);
  void on(const Halt& halt, Time now);
  void on(const Charged& charged, Time now);
  void on(const Stop& stop, Time now);
  void on(const Finish& finish, Time now);
  void on(const Check& check, Time now);
  void on(const protocol::RestartTimes& times, Time now);

  void on_loss(const LinkLoss& loss);
  Deadline advance_check(Time now);
  Pulse pulse();
  void tell_holdings();
  void offer_to_start();
  void leave(const Stop& stop, Seconds grace_period, Time now);
  void begin_stopping(const Stop& stop, Seconds grace_period, Time now);
  Deadline advance_ranks(Time now);
  void kill_stragglers();
  void note_save_cut_short(std::string_view cause);
  void finish_alone(protocol::Outcome outcome, int lost_node, std::string message, int exit_code);
  void conclude();

  const LaunchOptions& options_;
  Machine& machine_;
  Uplink uplink_;
  int node_rank_;
  /// The latest that it was told to start.
  int attempt_ = -1;
  std::unique_ptr<Ranks> ranks_;
  protocol::Report report_;

  std::string launch_id_;
  std::string last_words_;
  protocol::Work work_;
  std::optional<Time> interrupted_at_;
  bool needs_check_;
  std::unique_ptr<HealthCheck> check_;

  // On the present connection.
  bool has_said_ready_ = false;
  int checks_asked_ = 0;
  std::vector<std::string> told_vaults_;

  /// The ranks have their grace period, because this node or another is leaving.
  std::optional<Stop> stop_;
  bool is_leaving_ = false;
  Deadline kill_at_ = kNoDeadline;
  Deadline leave_at_ = kNoDeadline;
  std::optional<Finish> finish_;
  std::optional<LaunchResult> result_;
};

}  // namespace rankwise::agent
