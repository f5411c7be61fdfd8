#pragma once

#include <list>
#include <optional>
#include <set>
#include <vector>

#include "agent/process/hang_inquiry.h"
#include "agent/process/rank.h"

namespace rankwise::agent {

/// This node's ranks in one attempt, from their start until no descendant of theirs is left.
class Attempt {
 public:
  Attempt(const NodeServices& services, const Welcome& welcome, int number);

  int number() const { return number_; }

  void signal(int signal);
  /// Passes the signal on, and lets the ranks' process groups end in their own time.
  void stop(int signal);
  void halt(const Halt& halt, Time now);
  void kill();

  /// Returns when to call it next.
  Deadline advance(Time now);
  /// Ranks that have failed since the last call.
  std::vector<RankFailed> take_failures();
  bool is_over() const { return is_over_; }
  /// Something has outlived SIGKILL for so long that the node cannot be used again.
  bool is_stuck(Time now) const;

  /// A rank has exited, and should_stop() had said yes.
  bool a_rank_left_on_a_stop();
  /// The end of the output of the rank that wrote last.
  std::string last_output();
  /// The step of a save that a rank is in, or ended in.
  std::optional<std::int64_t> saving_step();
  Pulse pulse();
  Ended ended();

 private:
  /// Kills the others. False when none is left to wait for.
  bool spare_the_failing(Time now);
  Deadline sweep(Time now);

  NodeServices services_;
  int number_;
  HeartbeatReader heartbeats_;
  std::list<Rank> ranks_;
  std::set<const Rank*> accounted_for_;

  bool is_stopping_ = false;
  std::optional<HangInquiry> inquiry_;
  std::optional<Time> spare_before_;
  Deadline spare_until_ = kNoDeadline;
  std::optional<Time> killing_since_;
  Deadline next_sweep_;
  bool ranks_were_gone_ = false;
  bool is_over_ = false;
};

}  // namespace rankwise::agent
