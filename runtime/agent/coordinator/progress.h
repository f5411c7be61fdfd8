#pragma once

#include <deque>
#include <map>
#include <optional>
#include <utility>

#include "agent/coordinator/stragglers.h"
#include "agent/messages.h"

namespace rankwise::agent {

/// Sums up the nodes' pulses. Pure: it is told the time.
class ProgressTracker {
 public:
  /// `wall_offset` turns the steady clock into seconds since 1970.
  explicit ProgressTracker(Seconds wall_offset = {}) : wall_offset_(wall_offset) {}

  void attempt_started(int attempt, Time now);
  /// Work was lost from `since` on.
  void attempt_failed(Time since);
  /// From an earlier coordinator.
  void inherit(double seconds_lost) { seconds_lost_ = std::max(seconds_lost_, seconds_lost); }
  void record(int node_rank, Pulse pulse);
  /// Updates what follows from the latest pulses. Call it at a steady pace.
  void sample(Time now);

  /// The latest start or heartbeat of any rank. Until one reports or loads a batch, output too.
  Time last_progress() const;
  const std::optional<protocol::Progress>& progress() const { return progress_; }
  Milestones milestones() const;
  /// From the recent pace; 0 until there is one.
  double seconds_per_step() const;
  double seconds_lost() const { return seconds_lost_; }
  const std::vector<protocol::Sample>& samples() const { return samples_; }

 private:
  void count_time_lost();
  std::optional<double> seconds_left(const protocol::Progress& progress) const;
  void add_sample(protocol::Sample sample, Time at);
  void note_step(const protocol::Progress& progress, Time reported_at);
  std::optional<std::int64_t> stalled_since(Time now);

  Seconds wall_offset_;
  int attempt_ = 0;
  Time started_at_;
  std::map<int, Pulse> pulses_;
  std::optional<protocol::Progress> progress_;

  std::deque<std::pair<Time, std::int64_t>> recent_steps_;
  std::vector<protocol::Sample> samples_;
  Stragglers stragglers_;
  double quiet_seconds_ = 0, longest_pause_ = 0, longest_start_ = 0;
  /// It outlasts an attempt.
  std::optional<double> usual_step_;

  bool job_beats_ = false;
  std::optional<Time> failed_at_;
  bool awaits_first_progress_ = false;
  /// Up to when this attempt's start counts as lost, if it is a restart.
  std::optional<Time> lost_until_;
  double seconds_lost_ = 0;
};

}  // namespace rankwise::agent
