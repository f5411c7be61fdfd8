#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "base/wait.h"
#include "kube/backoff.h"

namespace rankwise::kube {

/// Keys that need work, first in, first out. A key waits once however often it is added, and is
/// never with two workers at a time. Thread-safe.
class WorkQueue {
 public:
  explicit WorkQueue(Backoff backoff = {}) : backoff_(backoff) {}

  /// A key that a worker holds is queued again when that worker is done.
  void add(const std::string& key);
  /// Of several delays for one key, the earliest counts.
  void add_after(const std::string& key, Clock::duration delay);
  /// Adds the key after a delay that grows with each call, and is no less than `at_least`.
  void retry(const std::string& key, Clock::duration at_least = {});
  /// Resets the key's back-off and cancels its delay. Call it on success, before `add_after`.
  void forget(const std::string& key);

  /// Blocks for the next key, which the caller must hand to `done`. Empty once stopped.
  std::optional<std::string> take(const std::stop_token& stop);
  void done(const std::string& key);

  /// Keys that are ready and wait for a worker.
  std::size_t depth() const;

 private:
  void enqueue(const std::string& key);
  void schedule(const std::string& key, Deadline time);
  void cancel_delay(const std::string& key);
  void enqueue_due();

  Backoff backoff_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::string> ready_;
  std::unordered_set<std::string> wanted_;
  std::unordered_set<std::string> taken_;
  std::set<std::pair<Deadline, std::string>> timers_;
  std::unordered_map<std::string, Deadline> due_;
  std::unordered_map<std::string, int> failures_;
};

}  // namespace rankwise::kube
