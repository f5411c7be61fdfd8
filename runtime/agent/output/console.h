#pragma once

#include <memory>
#include <string>

#include "base/fd.h"
#include "net/reactor.h"
#include "rankwise/log.h"

namespace rankwise::agent {

/// Somewhere to write: standard output, standard error or a log file.
struct Sink {
  std::string name;
  Fd fd;
  /// Whose line is unfinished here. Only the event loop uses it.
  const void* open_line_of = nullptr;
  /// Only the console's thread uses it.
  bool has_failed = false;
};

/// Everything that the agent writes, in order, through a thread: a slow reader of the output must
/// not keep the agent from answering its peers or a signal.
class Console {
 public:
  explicit Console(Reactor& reactor);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console();

  const std::shared_ptr<Sink>& out() const { return out_; }
  const std::shared_ptr<Sink>& err() const { return err_; }

  void write(const std::shared_ptr<Sink>& sink, std::string bytes);
  void say(LogLevel level, std::string message);

  /// Ranks are not read while this holds. The reactor wakes when it no longer does.
  bool is_full() const;
  /// True when all is written; otherwise the reactor wakes when it is.
  bool is_drained() const;
  /// Some of what was written still lies in a pipe.
  bool has_unread_output() const;
  /// As after `rankwise run ... | head`.
  bool reader_has_left() const;

 private:
  struct Queue;

  std::shared_ptr<Sink> out_;
  std::shared_ptr<Sink> err_;
  /// Shared with the thread, which is left behind if it is stuck in a write.
  std::shared_ptr<Queue> queue_;
  Watch wakeup_watch_;
};

}  // namespace rankwise::agent
