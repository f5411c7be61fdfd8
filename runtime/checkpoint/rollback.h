#pragma once

#include <cstdint>
#include <vector>

#include "checkpoint/format/manifest.h"
#include "protocol/divergence.h"

namespace rankwise::checkpoint {

Origin origin_of_this_process();

/// Which checkpoints and snapshots a job passes over because its loss stopped being finite. It
/// changes none of them: what later attempts save outranks them.
class Rollback {
 public:
  /// With the divergences that the agent has told of.
  static Rollback of_this_attempt();

  /// `is_first` says that the state goes back to no earlier one.
  bool admits(std::int64_t step, const Origin& origin, bool is_first);
  /// It has passed over states, but not back to the job's first, so the job must not begin afresh.
  bool has_lost_track() const { return has_passed_over_ && !has_reached_the_first_; }
  /// Also admits those from before the loss was seen not to be finite.
  void relax();

 private:
  std::string launch_;
  std::vector<protocol::Divergence> divergences_;
  bool has_passed_over_ = false;
  bool has_reached_the_first_ = false;
};

}  // namespace rankwise::checkpoint
