#pragma once

#include <chrono>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "controller/metrics.h"
#include "job/reconcile.h"
#include "kube/work_queue.h"

namespace rankwise::controller {

struct Coordinator {
  int set = 0;
  std::string ip;
  int port = 0;
  std::string token;

  bool operator==(const Coordinator&) const = default;
};

/// Asks running jobs' coordinators for reports, on threads of its own, so that a pod network that
/// cannot be reached never holds up a decision. Thread-safe.
class ReportPoller {
 public:
  using Listener = std::function<void(const std::string& key, job::SetReport report)>;

  ReportPoller(std::chrono::seconds interval, Metrics& metrics, Listener listener,
               const std::stop_token& stop);

  void follow(const std::string& key, const Coordinator& coordinator);
  void drop(const std::string& key);

 private:
  void poll(const std::string& key);

  std::chrono::seconds interval_;
  Metrics& metrics_;
  Listener listener_;
  std::mutex mutex_;
  std::unordered_map<std::string, Coordinator> coordinators_;
  kube::WorkQueue queue_;
  std::vector<std::jthread> threads_;
};

}  // namespace rankwise::controller
