#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "data/workers/commands.h"
#include "net/channel.h"

namespace rankwise::data {

struct StartedWorker {
  int pid = 0;
  /// Empty for a child of this process. Otherwise a socket to the worker's parent, which reaps it
  /// only when we shut our side, so that its pid stays its own, and then sends its wait status.
  Fd reaper;
};

/// Starts a process that goes on to serve_batches with copies of `ends`. If that is a fork of this
/// one, it must close `ours`.
using StartWorker =
    std::function<StartedWorker(const WorkerEnds& ends, const std::vector<int>& ours)>;

/// The consumer's handle to one worker, which it kills when destroyed. Thread-safe.
class WorkerProcess {
 public:
  enum class Event { woken, died, timed_out };

  explicit WorkerProcess(const StartWorker& start);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();

  int pid() const { return pid_; }
  /// False in a fork of the process that started the worker.
  bool is_ours() const;

  /// Never blocks, and does nothing if the worker is dead. `wait` sends what does not fit now.
  void send(std::string_view commands, std::vector<Fd> descriptors = {});
  /// Sleeps until the doorbell is readable at the latest.
  Event wait(const Fd& doorbell, Deadline deadline);
  /// Makes sure that the worker is gone, and says how it ended.
  std::string end();

 private:
  void flush(std::string_view commands = {});
  std::optional<int> reap();

  std::mutex mutex_;
  std::optional<Channel> commands_;
  Fd descriptor_socket_;
  std::deque<Fd> unsent_descriptors_;
  int parent_pid_;
  int pid_ = 0;
  Fd process_;
  Fd reaper_;
  std::pair<Fd, Fd> lifeline_;
  std::string ending_;
};

}  // namespace rankwise::data
