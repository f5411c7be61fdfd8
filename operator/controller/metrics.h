#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "job/training_job.h"

namespace rankwise::controller {

enum class Count {
  reconcile_errors,
  status_writes,
  pods_created,
  pods_deleted,
  refusals,
  reports,
  report_errors,
};

/// What is read afresh for each scrape.
struct Snapshot {
  bool is_leader = false;
  std::size_t queue_depth = 0;
  std::size_t cached_pods = 0;
  std::vector<std::shared_ptr<const job::Job>> jobs;
};

/// The operator's Prometheus metrics. Thread-safe.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  void count(Count what);
  void observe_reconcile(std::chrono::duration<double> duration);
  /// In the text format.
  std::string expose(const Snapshot& snapshot) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rankwise::controller
