#pragma once

#include <nccl.h>

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

#include "base/wait.h"
#include "comm/backend.h"
#include "cuda/resources.h"

namespace rankwise::comm {

/// A non-blocking NCCL communicator that never waits past the timeout. NCCL's kernels spin for ever
/// on a silent peer, and the program may be blocked behind them in any CUDA call, so a thread
/// watches the queued calls and aborts them.
class WatchedComm {
 public:
  WatchedComm(const Group& group, int device, const ncclUniqueId& id, Seconds timeout);
  WatchedComm(const WatchedComm&) = delete;
  WatchedComm& operator=(const WatchedComm&) = delete;
  ~WatchedComm();

  void set_timeout(Seconds timeout);
  /// Returns once the NCCL call that `start` makes is in `stream`.
  void enqueue(const char* what, CudaStream stream,
               const std::function<ncclResult_t(ncclComm_t)>& start);
  /// Waits until at most `count` calls are unfinished.
  void drain(std::size_t count = 0);

 private:
  struct Queued {
    const char* what;
    cuda::Event done;
    Deadline deadline;
  };

  void call_and_settle(const char* what, const std::function<ncclResult_t()>& start);
  void watch(const std::stop_token& stop);
  bool holds(const std::function<bool()>& step);
  void poll_until(const std::function<bool()>& done);

  // These need the mutex.
  bool is_settled(const char* what);
  void retire_finished();
  void check_deadline(const char* what, Deadline deadline) const;

  Seconds timeout_;
  int device_;
  std::mutex mutex_;
  std::condition_variable_any work_queued_;
  ncclComm_t comm_ = nullptr;
  std::deque<Queued> queued_;
  std::exception_ptr failure_;
  std::jthread watcher_;
};

}  // namespace rankwise::comm
