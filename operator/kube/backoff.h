#pragma once

#include <chrono>
#include <stop_token>

#include "base/wait.h"

namespace rankwise::kube {

struct Backoff {
  Clock::duration first = std::chrono::milliseconds(50);
  Clock::duration longest = std::chrono::seconds(30);

  /// `first`, doubled for each earlier failure up to `longest`, less a random quarter at most.
  Clock::duration delay(int earlier_failures) const;
};

/// Sleeps; false if `stop` was requested first.
bool pause(Clock::duration duration, const std::stop_token& stop);

}  // namespace rankwise::kube
