#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/coordinator/progress_tracker.h"
#include "agent/launch.h"
#include "agent/messages.h"

namespace rankwise::agent {

struct CoordinatorSettings {
  int nnodes = 1;
  int first_attempt = 0;
  RestartPolicy restart;
  std::optional<Seconds> join_timeout;
  Seconds peer_timeout{20};
  std::string launch_name;
  /// These three go into each Welcome.
  std::string launch_id;
  std::string token;
  std::optional<int> store_port;
};

struct Outgoing {
  /// Unset: every node that has joined.
  std::optional<int> node_rank;
  ToAgent message;
};

/// Every decision about a job's attempts. Pure: events and the time go in, messages come out.
///
///     joining -> running -> (suspecting) -> halting -> backing_off -> running ...
///
/// A signal leads from any of these to stopping, and everything ends in finished.
class Coordinator {
 public:
  Coordinator(CoordinatorSettings settings, Time now);

  /// The lowest that is free, else the last.
  int free_node_rank() const;
  /// Every node now has reason to be here, and gets this long to join.
  void expect_all(Seconds timeout, Time now);
  /// Admits the node, or says why not.
  std::optional<std::string> join(const Join& join, Time now);
  void receive(int node_rank, ToCoordinator message, Time now);
  /// `how` continues "node 3 ...".
  void lose(int node_rank, const std::string& how, Time now);
  /// Acts on what is due, and returns when to call it next.
  Deadline advance(Time now);

  std::vector<Outgoing> take_outgoing();
  bool is_joining() const { return phase_ == Phase::joining; }
  bool is_member(int node_rank) const { return nodes_.at(node_rank).join.has_value(); }
  protocol::Report report() const;

 private:
  enum class Phase { joining, running, suspecting, halting, backing_off, stopping, finished };

  struct Node {
    std::optional<Join> join;
    int first_rank = 0;
    bool has_ranks = false;
    int unanswered_pings = 0;
    Time answered_at;
  };

  void on(int node_rank, Pulse pulse, Time now);
  void on(int node_rank, RankFailed failed, Time now);
  void on(int node_rank, Ended ended, Time now);
  void on(int node_rank, Signalled signalled, Time now);

  void enter(Phase phase, Deadline deadline = kNoDeadline);
  void welcome_all();
  void start_attempt(int attempt, Time now);
  void halt(const Halt& halt);
  void release(Node& node, Time now);
  void conclude_attempt(Time now);
  std::string record_failure(Time now);
  void restart(const std::string& cause, Time now);
  void finish(protocol::Outcome outcome, std::string message, int exit_code);
  void finish_stopped();
  void give_up_joining();

  Seconds ping_interval() const;
  void ping(Time now);
  bool is_hung() const;

  CoordinatorSettings settings_;
  std::vector<Node> nodes_;
  int joined_ = 0;
  int nodes_with_ranks_ = 0;

  Phase phase_ = Phase::joining;
  Deadline phase_deadline_ = kNoDeadline;
  Deadline next_ping_;

  Time attempt_started_at_;
  bool attempt_hung_ = false;
  std::vector<RankEnd> rank_ends_;
  /// Failures in a row that each came soon after a start, and got no further than the last.
  int quick_failures_ = 0;
  std::int64_t step_at_last_failure_ = 0;
  int stop_signal_ = 0;

  protocol::Report report_;
  ProgressTracker tracker_;
  std::vector<Outgoing> outgoing_;
};

}  // namespace rankwise::agent
