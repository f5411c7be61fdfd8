#include "base/wait.h"

#include <algorithm>
#include <atomic>

#include "base/errors.h"

namespace rankwise {
namespace {

using namespace std::chrono_literals;

std::atomic<void (*)()> interrupt_check{nullptr};

}  // namespace

Deadline deadline_after(std::chrono::duration<double> timeout) {
  if (timeout > 24h * 365 * 100) return kNoDeadline;
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(timeout);
}

bool wait_for_any(std::span<pollfd> descriptors, Deadline deadline) {
  const auto check = interrupt_check.load();
  // A signal may go to another thread, so an interruptible wait also wakes by itself.
  const std::chrono::nanoseconds longest = check != nullptr ? 200ms : 1h;
  while (true) {
    const auto left = std::clamp<std::chrono::nanoseconds>(deadline - Clock::now(), 0ns, longest);
    const timespec timeout{.tv_sec = left / 1s, .tv_nsec = (left % 1s).count()};
    const int ready = ::ppoll(descriptors.data(), descriptors.size(), &timeout, nullptr);
    if (ready > 0) return true;
    if (ready < 0 && errno != EINTR) throw_errno("cannot wait for a descriptor");
    if (check != nullptr && left > 0ns) check();
    if (Clock::now() >= deadline) return false;
  }
}

bool wait_for(int fd, short events, Deadline deadline) {
  pollfd descriptor{.fd = fd, .events = events};
  return wait_for_any({&descriptor, 1}, deadline);
}

void sleep_until(Deadline deadline) { wait_for_any({}, deadline); }

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

}  // namespace rankwise
