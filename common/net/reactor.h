#pragma once

#include <sys/epoll.h>

#include <cstdint>
#include <functional>
#include <mutex>
#include <unordered_map>

#include "base/fd.h"
#include "base/wait.h"

namespace rankwise {

/// Runs the callbacks of ready descriptors, on one thread.
class Reactor {
 public:
  Reactor();

  /// Blocks until something is ready or the deadline passes.
  /// `held`, if given, is unlocked only while it blocks.
  void wait(Deadline deadline, std::mutex* held = nullptr);
  int fd() const { return epoll_.get(); }

 private:
  friend class Watch;

  Fd epoll_;
  std::uint64_t next_id_ = 0;
  std::unordered_map<std::uint64_t, std::function<void()>> callbacks_;
};

/// Interest in one descriptor, at first in reading it. Destroy it before closing the descriptor;
/// any callback may, its own included.
class Watch {
 public:
  Watch(Reactor& reactor, int fd, std::function<void()> on_ready);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  /// EPOLLIN, EPOLLOUT, both, or 0 to pause.
  void set_events(std::uint32_t events);

 private:
  Reactor& reactor_;
  int fd_;
  std::uint64_t id_;
  std::uint32_t events_ = 0;
};

}  // namespace rankwise
