#include "kube/work_queue.h"

#include <algorithm>

namespace rankwise::kube {

void WorkQueue::add(const std::string& key) {
  const std::lock_guard lock(mutex_);
  enqueue(key);
}

void WorkQueue::add_after(const std::string& key, Clock::duration delay) {
  const std::lock_guard lock(mutex_);
  schedule(key, deadline_after(delay));
}

void WorkQueue::retry(const std::string& key, Clock::duration at_least) {
  const std::lock_guard lock(mutex_);
  schedule(key, deadline_after(std::max(at_least, backoff_.delay(failures_[key]++))));
}

void WorkQueue::forget(const std::string& key) {
  const std::lock_guard lock(mutex_);
  failures_.erase(key);
  cancel_delay(key);
}

std::optional<std::string> WorkQueue::take(const std::stop_token& stop) {
  const auto next_timer = [this] { return timers_.empty() ? kNoDeadline : timers_.begin()->first; };
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    enqueue_due();
    if (!ready_.empty()) {
      std::string key = std::move(ready_.front());
      ready_.pop_front();
      wanted_.erase(key);
      taken_.insert(key);
      return key;
    }
    const Deadline wake = next_timer();
    changed_.wait_until(lock, stop, wake, [&] { return !ready_.empty() || next_timer() < wake; });
  }
  return std::nullopt;
}

void WorkQueue::done(const std::string& key) {
  const std::lock_guard lock(mutex_);
  if (taken_.erase(key) == 0 || !wanted_.contains(key)) return;
  ready_.push_back(key);
  changed_.notify_one();
}

std::size_t WorkQueue::depth() const {
  const std::lock_guard lock(mutex_);
  return ready_.size();
}

void WorkQueue::enqueue(const std::string& key) {
  if (!wanted_.insert(key).second || taken_.contains(key)) return;
  ready_.push_back(key);
  changed_.notify_one();
}

void WorkQueue::schedule(const std::string& key, Deadline time) {
  if (const auto found = due_.find(key); found != due_.end() && found->second <= time) return;
  cancel_delay(key);
  due_.emplace(key, time);
  // Every idle worker must know the earliest timer, since any of them may be the last one idle.
  const auto timer = timers_.emplace(time, key).first;
  if (timer == timers_.begin()) changed_.notify_all();
}

void WorkQueue::cancel_delay(const std::string& key) {
  if (const auto entry = due_.extract(key)) timers_.erase({entry.mapped(), key});
}

void WorkQueue::enqueue_due() {
  const Deadline now = Clock::now();
  while (!timers_.empty() && timers_.begin()->first <= now) {
    const auto timer = timers_.extract(timers_.begin());
    due_.erase(timer.value().second);
    enqueue(timer.value().second);
  }
}

}  // namespace rankwise::kube
