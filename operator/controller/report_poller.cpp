#include "controller/report_poller.h"

#include "controller/report_query.h"

#include "base/log.h"

namespace rankwise::controller {
namespace {

using namespace std::chrono_literals;

constexpr int kThreads = 4;
constexpr auto kTimeout = 1s;
constexpr auto kFirstQuestion = 500ms;
constexpr auto kLongestPause = 60s;

}  // namespace

ReportPoller::ReportPoller(std::chrono::seconds interval, Metrics& metrics, Listener listener,
                           const std::stop_token& stop)
    : interval_(interval),
      metrics_(metrics),
      listener_(std::move(listener)),
      queue_({.first = interval, .longest = std::max<Clock::duration>(interval, kLongestPause)}) {
  for (int i = 0; i < kThreads; ++i) {
    threads_.emplace_back([this, stop] {
      while (const std::optional<std::string> key = queue_.take(stop)) {
        poll(*key);
        queue_.done(*key);
      }
    });
  }
}

void ReportPoller::follow(const std::string& key, const Coordinator& coordinator) {
  const std::lock_guard lock(mutex_);
  Coordinator& known = coordinators_[key];
  if (known == coordinator) return;
  known = coordinator;
  queue_.forget(key);
  queue_.add_after(key, kFirstQuestion);
}

void ReportPoller::drop(const std::string& key) {
  const std::lock_guard lock(mutex_);
  coordinators_.erase(key);
}

void ReportPoller::poll(const std::string& key) {
  Coordinator coordinator;
  {
    const std::lock_guard lock(mutex_);
    const auto found = coordinators_.find(key);
    if (found == coordinators_.end()) return queue_.forget(key);
    coordinator = found->second;
  }
  try {
    const auto& [set, ip, port, token] = coordinator;
    listener_(key, {set, query_report(ip, port, token, kTimeout)});
    metrics_.count(Count::reports);
    queue_.forget(key);
    queue_.add_after(key, interval_);
  } catch (const std::exception& error) {
    log_debug("no report from {}: {}", coordinator.ip, error.what());
    metrics_.count(Count::report_errors);
    queue_.retry(key);
  }
}

}  // namespace rankwise::controller
