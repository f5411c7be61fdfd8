#include "agent/coordinator/restart_clock.h"

#include <cmath>
#include <utility>

namespace rankwise::agent {

void RestartClock::attempt_started(Time now) {
  last_ = std::exchange(next_, {});
  started_at_ = now;
}

std::optional<protocol::RestartTimes> RestartClock::reach(int attempt, const Milestones& reached) {
  if (!reached.stepped || !last_.occurred) return std::nullopt;
  Time last = *std::exchange(last_.occurred, std::nullopt);
  // A point that was never passed leaves its time to the next phase.
  const auto until = [&](std::optional<Time> end) {
    const Time next = std::max(last, std::min(end.value_or(last), *reached.stepped));
    return std::round(1000 * seconds_between(std::exchange(last, next), next)) / 1000;
  };
  return protocol::RestartTimes{attempt,
                                until(last_.found),
                                until(last_.stopped),
                                until(reached.joining.value_or(started_at_)),
                                until(reached.joined),
                                until(reached.resumed),
                                until(reached.stepped)};
}

}  // namespace rankwise::agent
