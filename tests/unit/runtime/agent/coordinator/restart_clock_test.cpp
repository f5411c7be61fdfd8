#include "agent/coordinator/restart_clock.h"

#include <gtest/gtest.h>

namespace rankwise::agent {
namespace {

using protocol::RestartTimes;

Time at(double seconds) { return after(Time(), Seconds(seconds)); }

RestartClock after_a_fault() {
  RestartClock clock;
  clock.fault_found(at(11));
  clock.ranks_are_gone(at(13));
  clock.fault_occurred(at(10));
  clock.ranks_are_gone(at(14));
  clock.attempt_started(at(15));
  return clock;
}

TEST(RestartClock, SplitsARestartOnceItsFirstStepIsDone) {
  RestartClock clock = after_a_fault();
  EXPECT_FALSE(clock.reach(1, {at(16), at(20), at(25)}));
  clock.fault_found(at(40));  // the last pulse may come after the next fault
  const Milestones all{at(16), at(20), at(25), at(31)};
  EXPECT_EQ(clock.reach(1, all), (RestartTimes{1, 1, 2, 3, 4, 5, 6}));
  EXPECT_FALSE(clock.reach(1, all));
}

TEST(RestartClock, LeavesTheTimeOfAPointThatWasNeverPassedToTheNextPhase) {
  EXPECT_EQ(after_a_fault().reach(1, {.stepped = at(20)}), (RestartTimes{1, 1, 2, 2, 0, 0, 5}));
}

TEST(RestartClock, SaysNothingOfAFirstStart) {
  RestartClock clock;
  clock.ranks_are_gone(at(0));
  clock.attempt_started(at(1));
  EXPECT_FALSE(clock.reach(0, {.stepped = at(2)}));
}

}  // namespace
}  // namespace rankwise::agent
