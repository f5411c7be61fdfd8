#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "data/worker_process.h"

namespace rankwise::data {

/// A fixed number of workers, which any number of loaders use at once. Thread-safe.
class Pool {
 public:
  /// Every worker, replacements too, gets `command` with the GPUs hidden from its environment.
  Pool(int size, SpawnOptions command);

  int size() const { return static_cast<int>(workers_.size()); }
  std::vector<int> pids() const;
  /// Throws in a fork of the process that made the pool.
  void require_owner() const;
  std::shared_ptr<WorkerProcess> worker(int index) const;
  /// Starts a successor to `dead`, unless another loader already has.
  std::shared_ptr<WorkerProcess> replace(int index, const WorkerProcess& dead);

 private:
  int owner_;
  SpawnOptions command_;
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<WorkerProcess>> workers_;
};

}  // namespace rankwise::data
