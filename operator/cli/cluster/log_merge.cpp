#include "cli/cluster/log_merge.h"

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

namespace rankwise::cli {
namespace {

constexpr std::size_t kMaxQueuedBytes = std::size_t{128} << 10;

/// Lines on their way from one thread to another.
class LineQueue {
 public:
  void push(LogLine line, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    if (!changed_.wait(lock, stop, [this] { return bytes_ < kMaxQueuedBytes; }))
      throw kube::Stopped();
    bytes_ += sizeof(line) + line.text.size();
    queued_.push_back(std::move(line));
    changed_.notify_one();
  }

  void close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    changed_.notify_one();
  }

  /// Empty once it is closed and drained.
  std::optional<LogLine> pop() {
    if (taken_.empty()) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return closed_ || !queued_.empty(); });
      taken_.swap(queued_);
      bytes_ = 0;
      changed_.notify_one();
    }
    if (taken_.empty()) return std::nullopt;
    LogLine line = std::move(taken_.front());
    taken_.pop_front();
    return line;
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<LogLine> queued_;
  std::size_t bytes_ = 0;
  bool closed_ = false;
  std::deque<LogLine> taken_;
};

}  // namespace

void merge_by_time(
    std::size_t count,
    const std::function<void(std::size_t, const LineSink&, const std::stop_token&)>& read,
    const std::function<void(std::size_t, const LogLine&)>& each) {
  std::vector<LineQueue> queues(count);
  std::vector<std::jthread> readers;
  readers.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    readers.emplace_back([&, i](const std::stop_token& stop) {
      try {
        read(i, [&](LogLine line) { queues[i].push(std::move(line), stop); }, stop);
      } catch (const kube::Stopped&) {
        return;
      }
      queues[i].close();
    });
  }
  std::map<std::pair<WallTime, std::size_t>, LogLine> heads;
  const auto refill = [&](std::size_t i) {
    if (auto line = queues[i].pop()) heads.emplace(std::pair(line->time, i), *line);
  };
  for (std::size_t i = 0; i < count; ++i) refill(i);
  while (!heads.empty()) {
    const auto first = heads.extract(heads.begin());
    each(first.key().second, first.mapped());
    refill(first.key().second);
  }
}

}  // namespace rankwise::cli
