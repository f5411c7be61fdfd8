#include "state/slow_work.h"

#include <unistd.h>

#include <condition_variable>

#include "base/log.h"
#include "base/text.h"
#include "state/core.h"
#include "state/heartbeat.h"
#include "state/stall_watch.h"
#include "store/quiet_thread.h"

namespace rankwise {
namespace {

using namespace std::chrono_literals;

constexpr auto kBeatInterval = 200ms;
constexpr std::size_t kMaxErrorBytes = 8192;

void beat(Link& link, std::optional<StallWatch> stall, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  while (!stopped.wait_for(lock, stop, kBeatInterval, [&] { return stop.stop_requested(); })) {
    if (stall && stall->is_stalled()) continue;
    heartbeat::send_heartbeat();
    try {
      link.say_working();
    } catch (const PeerError&) {
      return;  // finish will report it
    }
  }
}

}  // namespace

SlowWork::SlowWork(std::string call, Patience patience)
    : call_(std::move(call)), process_(::getpid()) {
  Core& core = Core::get();
  core.link.connect(core.timeout);
  heartbeat::send_heartbeat();
  std::optional<StallWatch> stall;
  if (patience == Patience::while_bytes_move) stall.emplace(call_);
  beat_ = store::start_quiet_thread(
      [&core, stall](const std::stop_token& stop) { beat(core.link, stall, stop); });
}

SlowWork::~SlowWork() { stop_beating(); }

std::string SlowWork::finish(std::string_view value) {
  stop_beating();
  Core& core = Core::get();
  return core.link.pick(core.call(call_, value));
}

std::vector<std::string> SlowWork::finish_and_gather(std::string_view value, bool wants_values) {
  stop_beating();
  Core& core = Core::get();
  store::Call call = core.call(call_, value);
  call.wants_result = wants_values;
  return core.link.gather(call);
}

std::string SlowWork::finish_and_deal(const std::vector<std::string>& values) {
  stop_beating();
  Core& core = Core::get();
  return core.link.deal(core.call(call_), values);
}

void SlowWork::fail(std::string_view error) {
  stop_beating();
  Core& core = Core::get();
  try {
    core.link.fail(core.call(call_, harmless_tail(error, kMaxErrorBytes)));
  } catch (const Error& untold) {
    log_debug("cannot tell the other ranks of an error: {}", untold.what());
  }
}

void SlowWork::stop_beating() {
  // A forked child has this object but not its thread, which must not be touched there.
  if (::getpid() != process_) std::construct_at(&beat_);
  beat_ = {};
}

std::string await_slow_work(std::string_view call) {
  Core& core = Core::get();
  return core.link.pick(core.call(call));
}

std::string await_deal(std::string_view call) {
  Core& core = Core::get();
  return core.link.deal(core.call(call), {});
}

std::string current_error_message() {
  try {
    throw;
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an exception that is not a std::exception";
  }
}

}  // namespace rankwise
