#pragma once

#include <poll.h>

#include <chrono>
#include <span>

namespace rankwise {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;
inline constexpr Deadline kNoDeadline = Deadline::max();

/// `timeout` from now; kNoDeadline if that is beyond what the clock can hold.
Deadline deadline_after(std::chrono::duration<double> timeout);

/// Blocks until a descriptor is ready (true) or the deadline passes (false). Every blocking call of
/// the runtime waits here, so that an embedding language can interrupt all of them.
bool wait_for_any(std::span<pollfd> descriptors, Deadline deadline);
bool wait_for(int fd, short events, Deadline deadline);
void sleep_until(Deadline deadline);

/// `check` runs in waiting threads after a signal and five times a second, and may throw to end
/// the wait. Python raises KeyboardInterrupt this way.
void set_interrupt_check(void (*check)());

}  // namespace rankwise
