#pragma once

#include <cmath>

#include "agent/timing.h"
#include "protocol/report.h"

namespace rankwise::agent {

/// Pings come each second, so a peer that is unheard for this long is worth the operator's look.
inline constexpr Seconds kOverdue{1.5};

inline protocol::Absence absence_of(protocol::MemberId member, Time heard_at, Time acknowledged_at,
                                    bool has_joined, Time now) {
  // Hundredths keep a long list short.
  const auto since = [&](Time time) {
    return std::max(0.0, std::floor(seconds_between(time, now) * 100) / 100);
  };
  return {member, since(heard_at), since(acknowledged_at), has_joined};
}

}  // namespace rankwise::agent
