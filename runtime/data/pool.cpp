#include "data/pool.h"

#include <pthread.h>

#include "data/limits.h"
#include "data/worker.h"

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

void hide_gpus(Environment& environment) {
  environment["CUDA_VISIBLE_DEVICES"] = "";
  environment["ROCR_VISIBLE_DEVICES"] = "";
  environment["HIP_VISIBLE_DEVICES"] = "-1";  // to HIP, an empty list can mean all
}

}  // namespace

Pool::Pool(int size, SpawnOptions command) : owner_(cached_pid()), command_(std::move(command)) {
  require_between("num_workers", size, 1, kMaxWorkers);
  if (is_worker()) {
    throw ConfigError(
        "a loader's worker cannot start workers: neither a dataset nor the import of its module "
        "may iterate a loader that has some");
  }
  hide_gpus(command_.environment);
  // The workers are the parallelism. A thread pool in each would only fight the trainer for cores.
  command_.environment.emplace("OMP_NUM_THREADS", "1");
  for (int i = 0; i < size; ++i) workers_.push_back(std::make_shared<WorkerProcess>(command_));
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
  if (worker.get() == &dead) worker = std::make_shared<WorkerProcess>(command_);
  return worker;
}

}  // namespace rankwise::data
