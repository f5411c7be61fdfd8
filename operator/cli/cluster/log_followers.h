#pragma once

#include <atomic>
#include <map>
#include <set>
#include <string>
#include <thread>

#include "cli/cluster/job_watch.h"
#include "cli/cluster/log_lines.h"

namespace rankwise::cli {

/// Prints pods' logs as they are written, on a thread each. One that ends wakes the watch.
class LogFollowers {
 public:
  LogFollowers(const Connection& connection, JobWatch& watch)
      : connection_(connection), watch_(watch) {}

  /// Does nothing for a pod that was added before.
  void add(const PodView& pod, const LogFormat& format, const LogCursor& cursor);
  /// Whether any is still reading. Throws what one of them could not get past.
  bool tidy();
  Deadline last_heard() const { return printing_ > 0 ? Clock::now() : last_heard_.load(); }

 private:
  struct Follower {
    std::string failure;
    std::atomic<bool> is_done = false;
    std::jthread thread;
  };

  void follow(const PodView& pod, const LogFormat& format, LogCursor cursor,
              const std::stop_token& stop);

  const Connection& connection_;
  JobWatch& watch_;
  std::atomic<Deadline> last_heard_ = Clock::now();
  /// A pager may hold a write up for long.
  std::atomic<int> printing_ = 0;
  std::set<std::string> known_;
  std::map<std::string, Follower> followers_;
};

}  // namespace rankwise::cli
