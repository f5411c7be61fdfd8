#pragma once

#include <deque>
#include <map>
#include <optional>
#include <utility>

#include "agent/messages.h"

namespace rankwise::agent {

/// Sums up the nodes' pulses. Pure: it is told the time.
class ProgressTracker {
 public:
  void attempt_started(Time now);
  /// Work was lost from `since` on.
  void attempt_failed(Time since);
  /// From an earlier coordinator.
  void inherit(double seconds_lost) { seconds_lost_ = std::max(seconds_lost_, seconds_lost); }
  void record(int node_rank, Pulse pulse);
  /// Updates what follows from the latest pulses. Call it at a steady pace.
  void sample();

  /// The latest start or heartbeat of any rank. Until one reports or loads a batch, output too.
  Time last_progress() const;
  const std::optional<protocol::Progress>& progress() const { return progress_; }
  Milestones milestones() const;
  /// From the recent pace; 0 until there is one.
  double seconds_per_step() const;
  double seconds_lost() const { return seconds_lost_; }

 private:
  void count_time_lost();
  std::optional<double> seconds_left(const protocol::Progress& progress, Time reported_at);
  std::optional<int> slowest_rank(const std::map<int, double>& wait_shares);

  Time started_at_;
  std::map<int, Pulse> pulses_;
  std::optional<protocol::Progress> progress_;

  std::deque<std::pair<Time, std::int64_t>> recent_steps_;
  /// By rank: a moving average of how many steps it trails the leader.
  std::map<int, double> lags_;
  int lag_samples_ = 0;

  bool job_beats_ = false;
  std::optional<Time> failed_at_;
  bool awaits_first_progress_ = false;
  double seconds_lost_ = 0;
};

}  // namespace rankwise::agent
