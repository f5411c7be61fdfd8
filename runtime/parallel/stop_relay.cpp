#include "parallel/stop_relay.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <csignal>
#include <mutex>

#include "base/errors.h"

namespace rankwise::parallel {
namespace {

std::mutex mutex;
int relays = 0;
// Never closed, since a handler may still be running on another thread.
int event = -1;
pid_t owner = 0;

void on_sigterm(int signal) {
  const int saved = errno;
  if (::getpid() == owner) {
    ::eventfd_write(event, 1);
  } else {  // a forked child has no ranks to wait for
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }
  errno = saved;
}

void replace_handler(void (*expected)(int), void (*replacement)(int)) {
  struct sigaction action{};
  ::sigaction(SIGTERM, nullptr, &action);
  if (action.sa_handler == expected) std::signal(SIGTERM, replacement);
}

}  // namespace

StopRelay::StopRelay() {
  const std::lock_guard lock(mutex);
  if (owner != ::getpid()) {
    event = ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (event < 0) throw_errno("cannot make an event descriptor");
    owner = ::getpid();
    relays = 0;
  }
  if (relays++ == 0) replace_handler(SIG_DFL, on_sigterm);
}

StopRelay::~StopRelay() {
  const std::lock_guard lock(mutex);
  if (--relays > 0) return;
  replace_handler(on_sigterm, SIG_DFL);
  if (eventfd_t count = 0; ::eventfd_read(event, &count) == 0) std::raise(SIGTERM);
}

int StopRelay::fd() const { return event; }

}  // namespace rankwise::parallel
