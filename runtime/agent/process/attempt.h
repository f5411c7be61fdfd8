#pragma once

#include <list>
#include <optional>
#include <set>
#include <vector>

#include "agent/node/seams.h"
#include "agent/process/hang_inquiry.h"
#include "agent/process/rank.h"

namespace rankwise::agent {

/// Ranks as real processes.
class Attempt final : public Ranks {
 public:
  Attempt(const NodeServices& services, const Start& start,
          const std::vector<protocol::Failure>& earlier);

  void signal(int signal) override;
  void stop(int signal) override;
  void halt(const Halt& halt, Time now) override;
  void kill() override;

  Deadline advance(Time now) override;
  std::vector<RankFailed> take_failures() override;
  bool is_over() const override { return is_over_; }
  Seconds time_since_kill(Time now) const override;

  bool a_rank_left_on_a_stop() override;
  std::string last_output() override;
  std::optional<std::int64_t> saving_step() override;
  Pulse pulse() override;
  Ended ended() override;

 private:
  /// Kills the others. False when none is left to wait for.
  bool spare_the_failing(Time now);
  /// Ranks that succeeded are not over until their last snapshot is in storage.
  bool is_flushing();
  Deadline sweep(Time now);

  NodeServices services_;
  int number_;
  protocol::Work work_before_;
  HeartbeatReader heartbeats_;
  std::list<Rank> ranks_;
  std::set<const Rank*> accounted_for_;

  bool is_stopping_ = false;
  bool has_ordered_flush_ = false;
  std::optional<HangInquiry> inquiry_;
  std::optional<Time> spare_before_;
  Deadline spare_until_ = kNoDeadline;
  std::optional<Time> killing_since_;
  Deadline next_sweep_;
  bool ranks_were_gone_ = false;
  bool is_over_ = false;
};

}  // namespace rankwise::agent
