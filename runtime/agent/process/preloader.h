#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "agent/output/process_output.h"
#include "agent/process/children.h"
#include "net/reactor.h"

namespace rankwise::agent {

/// Owns the interpreter that imports the preloaded modules once, and forks ranks for the pod's
/// life.
class Preloader {
 public:
  /// `on_news` may destroy this.
  Preloader(Reactor& reactor, Console& console, Children& children, const Fd& keeper,
            const Environment& variables, std::function<void()> on_news);

  bool is_ready() const { return has_imported_ && !is_looking_ && child_.pid != 0; }
  /// Why it will fork no more ranks.
  const std::optional<std::string>& failure() const { return failure_; }
  /// These files of its working folder have changed. It is not ready until it has looked at them.
  void note_changes(const std::vector<std::string>& paths, const Environment& variables);
  /// It has imported something that has changed since.
  bool is_outdated() const { return is_outdated_; }
  /// False if the preloaded modules saw other variables than this rank has.
  bool can_fork(const Environment& variables);
  const Fd& socket() const { return socket_; }
  void kill();

  /// Returns when to call it next.
  Deadline advance(Time now);

 private:
  /// A variable that a preloaded module looked up.
  struct Read {
    std::string module;
    std::optional<std::string> value;
  };

  void read_answers();
  void handle(const std::string& answer);

  Console& console_;
  Child child_;
  ProcessOutput output_;
  Fd socket_;
  std::optional<Watch> watch_;
  Deadline ready_by_;
  /// What ran before it, such as vaults.
  std::vector<pid_t> elders_;
  bool has_imported_ = false;
  bool is_looking_ = false;
  bool is_outdated_ = false;
  std::optional<std::string> failure_;
  std::map<std::string, Read> reads_;
  bool has_told_of_reads_ = false;
};

}  // namespace rankwise::agent
