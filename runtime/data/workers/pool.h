#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "base/environment.h"
#include "data/workers/worker_process.h"

namespace rankwise::data {

/// The variables that a worker gets on top of the trainer's. They hide the GPUs.
Environment worker_variables();
/// Throws ConfigError in a worker.
void require_may_start_workers();

/// A fixed number of workers, which any number of loaders use at once. Thread-safe.
class Pool {
 public:
  /// `start` makes every worker, replacements too.
  Pool(int size, StartWorker start);

  int size() const { return static_cast<int>(workers_.size()); }
  std::vector<int> pids() const;
  /// Throws in a fork of the process that made the pool.
  void require_owner() const;
  std::shared_ptr<WorkerProcess> worker(int index) const;
  /// Starts a successor to `dead`, unless another loader already has.
  std::shared_ptr<WorkerProcess> replace(int index, const WorkerProcess& dead);

 private:
  int owner_;
  StartWorker start_;
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<WorkerProcess>> workers_;
};

}  // namespace rankwise::data
