#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/coordinator/attempts.h"
#include "agent/coordinator/code_trial.h"
#include "agent/coordinator/membership.h"
#include "agent/coordinator/progress.h"
#include "agent/coordinator/restart_clock.h"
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
  /// What every member's Assignment holds.
  Assignment shared;
  /// The agent in this process.
  MemberId own{};
  bool has_health_check = false;
  /// What turns the steady clock into seconds since 1970.
  Seconds wall_offset{0};
};

struct Outgoing {
  /// Unset: every member.
  std::optional<MemberId> member;
  ToAgent message;
};

/// Every decision about a job's attempts. Pure: events and the time go in, messages come out.
///
///     joining -> running -> (suspecting) -> halting -> backing_off -> running ...
///
/// Without a roster, a signal leads from any of these to stopping, and a loss to finished. With
/// one, both lead back to joining, where the next attempt waits until every member is ready and has
/// no ranks. So do a new roster, which lets the ranks finish their step if no member was lost, and
/// a failure that calls for a health check. It never changes the roster.
class Coordinator {
 public:
  Coordinator(CoordinatorSettings settings, Time now);

  /// Every node now has reason to be here, and gets this long to join.
  void expect_all(Seconds timeout, Time now);
  /// False if it is too late for a first roster, because the set is ending.
  bool follow(const protocol::Handover& handover, Time now);
  /// Admits the node, or says why not.
  std::optional<Refusal> join(MemberId member, const Join& join, Time now);
  void receive(MemberId member, ToCoordinator message, Time now);
  /// `how` continues "node 3 ...".
  void lose(MemberId member, const std::string& how, Time now);
  /// Its kernel has sent nothing for this long.
  void note_silence(MemberId member, Seconds silence, Time now);
  /// Acts on what is due, and returns when to call it next.
  Deadline advance(Time now);

  std::vector<Outgoing> take_outgoing();
  bool is_joining() const { return phase_ == Phase::joining; }
  bool is_connected(MemberId member) const { return members_.is_connected(member); }
  int term() const { return members_.term(); }
  bool has_roster() const { return members_.term() > 0; }
  std::string code_version() const { return code_.version(); }
  protocol::Report report() const;
  protocol::Presence presence(Time now) const;

 private:
  enum class Phase { joining, running, suspecting, halting, backing_off, stopping, finished };

  void on(MemberId member, Pulse pulse, Time now);
  void on(MemberId member, RankFailed failed, Time now);
  void on(MemberId member, Ended ended, Time now);
  void on(MemberId member, Signalled signalled, Time now);
  void on(MemberId member, const Ready& ready, Time now);
  void on(MemberId member, Holdings holdings, Time now);

  void enter(Phase phase, Deadline deadline = kNoDeadline);
  void interrupt(Time since, Time now);
  void sample_progress(Time now);
  void stop_for_new_roster();
  void await_members(Time now);
  void check_if_suspect(const protocol::Failure& failure);
  void start_if_complete(Time now);
  void start_attempt(Time now);
  void halt(const Halt& halt, Time now);
  void conclude_attempt(Time now);
  std::string record_failure(Time now);
  bool await_push(const std::string& cause, Time now);
  void restart(const std::string& cause, Time now);
  void finish(protocol::Outcome outcome, std::string message, int exit_code);
  void finish_stopped();
  void give_up_joining();
  bool has_joined(int node_rank) const;

  Seconds ping_interval() const;
  Ping ping_message() const;
  void ping(Time now);
  bool is_hung() const;

  CoordinatorSettings settings_;
  Membership members_;
  Attempts attempts_;
  ProgressTracker tracker_;
  RestartClock restart_clock_;
  CodeTrial code_;

  Phase phase_ = Phase::joining;
  Deadline phase_deadline_ = kNoDeadline;
  Deadline next_ping_;

  Seconds silence_{0};
  int next_attempt_;
  bool has_started_ = false;
  /// When a loss ended the last attempt.
  std::optional<Time> interrupted_at_;
  std::optional<double> pause_seconds_;
  /// After this, an attempt starts without word from the former members.
  Time former_awaited_until_;
  bool attempt_hung_ = false;
  int stop_signal_ = 0;

  protocol::Report report_;
  /// Kept for a member that missed it and dials again.
  std::optional<Finish> finish_;
  std::vector<Outgoing> outgoing_;
};

}  // namespace rankwise::agent
