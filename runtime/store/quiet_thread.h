#pragma once

#include <csignal>
#include <thread>
#include <utility>

namespace rankwise::store {

/// Starts a thread that takes no signals, so that they still reach the user's threads.
template <class Function>
std::jthread start_quiet_thread(Function function) {
  struct Blocked {
    Blocked() {
      sigset_t all;
      ::sigfillset(&all);
      ::pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~Blocked() { ::pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    sigset_t before{};
  } const blocked;
  return std::jthread(std::move(function));
}

}  // namespace rankwise::store
