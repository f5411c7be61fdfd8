#pragma once

#include <chrono>

#include "base/wait.h"

namespace rankwise::checkpoint {

/// Spaces snapshots so that they cost at most 3% of the time. Pure: it is told the time.
class Pacer {
 public:
  using Seconds = std::chrono::duration<double>;

  /// The first is due at once.
  bool is_due(Clock::time_point now) const { return (now - began_) * kShare >= cost_; }
  void begin(Clock::time_point now) {
    began_ = now;
    cost_ = {};
  }
  /// Of the last one that began.
  void add_cost(Seconds cost) { cost_ += cost; }

 private:
  /// The rest of the 3% is for what cannot be timed: cold caches, and asking at every step.
  static constexpr double kShare = 0.025;

  Clock::time_point began_;
  Seconds cost_{0};
};

}  // namespace rankwise::checkpoint
