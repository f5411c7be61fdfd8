#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/channel.h"
#include "base/process.h"

namespace rankwise::data {

/// The parent's handle to one worker, which it kills when destroyed. Thread-safe.
class WorkerProcess {
 public:
  enum class Event { woken, died, timed_out };

  /// `command` must end up in serve_batches. Its descriptors are set here.
  explicit WorkerProcess(SpawnOptions command);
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

  std::mutex mutex_;
  std::optional<Channel> commands_;
  Fd descriptor_socket_;
  std::deque<Fd> unsent_descriptors_;
  int parent_pid_;
  int pid_ = 0;
  Fd process_;
  std::pair<Fd, Fd> lifeline_;
  std::string ending_;
};

}  // namespace rankwise::data
