#include "agent/process/signals.h"

#include <sys/signalfd.h>
#include <sys/wait.h>

#include <csignal>

#include "base/errors.h"

namespace rankwise::agent {

Signals::Signals() {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGCHLD}) {
    ::sigaddset(&signals, signal);
  }
  const bool is_under_nohup = std::signal(SIGHUP, SIG_IGN) == SIG_IGN;
  if (!is_under_nohup) ::sigaddset(&signals, SIGHUP);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  // If our parent ignored it, children would vanish without an exit status.
  std::signal(SIGCHLD, SIG_DFL);
  fd_.reset(::signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
  if (!fd_) throw_errno("cannot watch signals");
}

std::optional<int> Signals::next() {
  signalfd_siginfo info{};
  while (::read(fd_.get(), &info, sizeof info) > 0) {
    if (info.ssi_signo != SIGCHLD) return static_cast<int>(info.ssi_signo);
    while (::waitpid(-1, nullptr, WNOHANG) > 0) continue;
  }
  return std::nullopt;
}

}  // namespace rankwise::agent
