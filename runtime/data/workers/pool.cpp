#include "data/workers/pool.h"

#include <pthread.h>

#include "data/limits.h"
#include "data/workers/worker.h"

namespace rankwise::data {
namespace {

/// Without a system call, because every batch asks.
int cached_pid() {
  static int pid = [] {
    ::pthread_atfork(nullptr, nullptr, [] { pid = ::getpid(); });
    return ::getpid();
  }();
  return pid;
}

}  // namespace

Environment worker_variables() {
  // The workers are the parallelism. A thread pool in each would only fight the trainer for cores.
  return {{"OMP_NUM_THREADS", get_variable("OMP_NUM_THREADS").value_or("1")},
          {"CUDA_VISIBLE_DEVICES", ""},
          {"ROCR_VISIBLE_DEVICES", ""},
          {"HIP_VISIBLE_DEVICES", "-1"}};  // to HIP, an empty list can mean all
}

void require_may_start_workers() {
  if (!is_worker()) return;
  throw ConfigError(
      "a loader's worker cannot start workers: neither a dataset nor the import of its module may "
      "iterate a loader that has some");
}

Pool::Pool(int size, StartWorker start) : owner_(cached_pid()), start_(std::move(start)) {
  require_between("num_workers", size, 1, kMaxWorkers);
  require_may_start_workers();
  for (int i = 0; i < size; ++i) workers_.push_back(std::make_shared<WorkerProcess>(start_));
}

std::vector<int> Pool::pids() const {
  const std::lock_guard lock(mutex_);
  std::vector<int> pids;
  pids.reserve(workers_.size());
  for (const auto& worker : workers_) pids.push_back(worker->pid());
  return pids;
}

void Pool::require_owner() const {
  if (cached_pid() != owner_) {
    throw Error("a loader's workers cannot be used after a fork: make the loader in this process");
  }
}

std::shared_ptr<WorkerProcess> Pool::worker(int index) const {
  const std::lock_guard lock(mutex_);
  return workers_.at(index);
}

std::shared_ptr<WorkerProcess> Pool::replace(int index, const WorkerProcess& dead) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<WorkerProcess>& worker = workers_.at(index);
  if (worker.get() == &dead) worker = std::make_shared<WorkerProcess>(start_);
  return worker;
}

}  // namespace rankwise::data
