#pragma once

#include <optional>

#include "agent/messages.h"

namespace rankwise::agent {

/// Splits each restart into its phases. Pure: it is told the time.
class RestartClock {
 public:
  /// Of each of these three, the earliest since an attempt started counts.
  void fault_occurred(Time time) { keep_earliest(next_.occurred, time); }
  void fault_found(Time now) { keep_earliest(next_.found, now); }
  void ranks_are_gone(Time now) { keep_earliest(next_.stopped, now); }
  void attempt_started(Time now);

  /// Returns the times once, when the attempt has made its first step.
  std::optional<protocol::RestartTimes> reach(int attempt, const Milestones& reached);

 private:
  struct Fault {
    std::optional<Time> occurred, found, stopped;
  };

  /// The one that led to this attempt, and the one that ends it.
  Fault last_, next_;
  Time started_at_;
};

}  // namespace rankwise::agent
