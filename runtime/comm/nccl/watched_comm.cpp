#include "comm/nccl/watched_comm.h"

#include <utility>

#include "base/log.h"
#include "comm/nccl/library.h"
#include "cuda/driver.h"
#include "state/heartbeat.h"

namespace rankwise::comm {
namespace {

using namespace std::chrono_literals;

// Fewer than CUDA's launch queue holds, since a launch that blocks would hold the mutex.
constexpr std::size_t kMaxQueued = 128;
constexpr auto kWatchInterval = 20ms;
constexpr auto kSpinTime = 2ms;
constexpr auto kPollInterval = 100us;

}  // namespace

WatchedComm::WatchedComm(const Group& group, int device, const ncclUniqueId& id, Seconds timeout)
    : timeout_(timeout), device_(device) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  call_and_settle("connecting", [&] {
    return RANKWISE_NCCL(ncclCommInitRankConfig)(&comm_, group.size(), id, group.rank, &config);
  });
  watcher_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
}

WatchedComm::~WatchedComm() {
  watcher_ = {};
  if (comm_ == nullptr) return;
  try {
    cuda::bind_device(device_);
    // While an error unwinds the stack, the peers will not finish what is queued.
    if (std::uncaught_exceptions() == 0) {
      drain();
      call_and_settle("closing", [&] { return RANKWISE_NCCL(ncclCommFinalize)(comm_); });
      RANKWISE_NCCL(ncclCommDestroy)(std::exchange(comm_, nullptr));
    }
  } catch (const std::exception& error) {
    log_warning("{}", error.what());
  }
  if (comm_ != nullptr) RANKWISE_NCCL(ncclCommAbort)(comm_);
}

void WatchedComm::set_timeout(Seconds timeout) {
  const std::lock_guard lock(mutex_);
  timeout_ = timeout;
}

void WatchedComm::enqueue(const char* what, CudaStream stream,
                          const std::function<ncclResult_t(ncclComm_t)>& start) {
  drain(kMaxQueued - 1);
  cuda::Event done;
  call_and_settle(what, [&] { return start(comm_); });
  done.record(stream);
  const std::lock_guard lock(mutex_);
  queued_.push_back({what, std::move(done), deadline_after(timeout_)});
  work_queued_.notify_one();
}

void WatchedComm::drain(std::size_t count) {
  poll_until([&] {
    retire_finished();
    return queued_.size() <= count;
  });
}

void WatchedComm::call_and_settle(const char* what, const std::function<ncclResult_t()>& start) {
  const Deadline deadline = deadline_after(timeout_);
  poll_until([&] {
    check_nccl(start(), what);
    return true;
  });
  poll_until([&] {
    if (is_settled(what)) return true;
    check_deadline(what, deadline);
    return false;
  });
}

void WatchedComm::watch(const std::stop_token& stop) {
  try {
    cuda::bind_device(device_);
    for (;;) {
      {
        std::unique_lock lock(mutex_);
        work_queued_.wait(lock, stop, [&] { return !queued_.empty(); });
        work_queued_.wait_for(lock, stop, kWatchInterval, [] { return false; });
      }
      if (stop.stop_requested()) return;
      holds([&] {
        retire_finished();
        return true;
      });
    }
  } catch (const std::exception& error) {
    // The program hears of it at its next call, which may be some time away.
    log_error("{}", error.what());
  }
}

// Runs `step` under the mutex. The first failure aborts the communicator, and is thrown ever after.
bool WatchedComm::holds(const std::function<bool()>& step) {
  const std::lock_guard lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
  try {
    return step();
  } catch (const PeerError&) {
    heartbeat::send_peer_failed();
    failure_ = std::current_exception();
  } catch (const TimeoutError&) {
    heartbeat::send_peer_failed();
    failure_ = std::current_exception();
  } catch (...) {
    failure_ = std::current_exception();
  }
  if (comm_ != nullptr) RANKWISE_NCCL(ncclCommAbort)(std::exchange(comm_, nullptr));
  std::rethrow_exception(failure_);
}

void WatchedComm::poll_until(const std::function<bool()>& done) {
  const Deadline spin_until = Clock::now() + kSpinTime;
  while (!holds(done)) {
    if (Clock::now() < spin_until) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(kPollInterval);
    }
  }
}

bool WatchedComm::is_settled(const char* what) {
  ncclResult_t state = ncclSuccess;
  check_nccl(RANKWISE_NCCL(ncclCommGetAsyncError)(comm_, &state), what);
  check_nccl(state, what);
  return state == ncclSuccess;
}

void WatchedComm::retire_finished() {
  while (!queued_.empty()) {
    const bool finished = queued_.front().done.reached();
    // Asked second, because a kernel also ends when NCCL gives it up.
    is_settled(queued_.front().what);
    if (!finished) return check_deadline(queued_.front().what, queued_.front().deadline);
    queued_.pop_front();
    // The time that a call spent behind another does not count.
    if (!queued_.empty()) queued_.front().deadline = deadline_after(timeout_);
  }
}

void WatchedComm::check_deadline(const char* what, Deadline deadline) const {
  if (Clock::now() > deadline) {
    throw TimeoutError(strformat("nccl: {} timed out after {} s", what, timeout_.count()));
  }
}

}  // namespace rankwise::comm
