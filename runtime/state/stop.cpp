#include "state/stop.h"

#include <pthread.h>

#include <atomic>
#include <csignal>

#include "rankwise/process_state.h"
#include "state/core.h"
#include "state/heartbeat.h"
#include "state/shared_reads.h"

namespace rankwise {
namespace {

std::atomic<bool> stop_requested = false;
std::atomic<bool> has_signal = false;
struct sigaction previous_action;

void request_stop(int /*signal*/) { stop_requested = true; }

// Python's multiprocessing, for one, ends its forked children with SIGTERM.
void give_back_sigterm() {
  release_sigterm();
  stop_requested = false;
}

void take_over_sigterm() {
  [[maybe_unused]] static const int hook = ::pthread_atfork(nullptr, nullptr, give_back_sigterm);
  if (has_signal.exchange(true)) return;
  struct sigaction action{};
  action.sa_handler = request_stop;
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGTERM, &action, &previous_action);
}

}  // namespace

bool stop_is_requested() { return stop_requested; }

void release_sigterm() {
  struct sigaction current{};
  ::sigaction(SIGTERM, nullptr, &current);
  if (current.sa_handler == request_stop) ::sigaction(SIGTERM, &previous_action, nullptr);
  has_signal = false;
}

bool ProcessState::should_stop() const {
  Core& core = Core::get();
  take_over_sigterm();
  while (true) {
    const char* news = has_new_shared_reads() ? "reads" : "";
    const std::string picked =
        core.link.pick(core.call("should_stop", stop_requested ? "stop" : news));
    if (picked != "reads") {
      if (!picked.empty()) heartbeat::send_stopping();
      return !picked.empty();
    }
    compare_shared_reads();
  }
}

}  // namespace rankwise
