#pragma once

#include <algorithm>
#include <chrono>
#include <optional>

#include "base/wait.h"

namespace rankwise::agent {

using Time = Clock::time_point;
using Seconds = std::chrono::duration<double>;

inline Time after(Time start, Seconds wait) {
  return start + std::chrono::duration_cast<Clock::duration>(wait);
}

inline double seconds_between(Time earlier, Time later) { return Seconds(later - earlier).count(); }

inline void keep_earliest(std::optional<Time>& kept, std::optional<Time> other) {
  if (other) kept = std::min(kept.value_or(*other), *other);
}

inline void keep_latest(std::optional<Time>& kept, std::optional<Time> other) {
  kept = std::max(kept, other);
}

}  // namespace rankwise::agent
