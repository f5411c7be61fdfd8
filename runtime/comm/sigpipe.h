#pragma once

#include <csignal>
#include <ctime>

namespace rankwise::comm {

/// While this lives, a write to a closed socket by this thread, or by one that it starts, fails
/// instead of killing the process. The program's own handling of SIGPIPE is left alone.
class SigpipeBlock {
 public:
  SigpipeBlock() {
    ::sigemptyset(&sigpipe_);
    ::sigaddset(&sigpipe_, SIGPIPE);
    ::pthread_sigmask(SIG_BLOCK, &sigpipe_, &before_);
  }
  SigpipeBlock(const SigpipeBlock&) = delete;
  SigpipeBlock& operator=(const SigpipeBlock&) = delete;
  ~SigpipeBlock() {
    if (::sigismember(&before_, SIGPIPE) != 0) return;
    const timespec no_wait{};
    ::sigtimedwait(&sigpipe_, nullptr, &no_wait);
    ::pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  sigset_t sigpipe_;
  sigset_t before_;
};

}  // namespace rankwise::comm
