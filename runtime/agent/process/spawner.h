#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "agent/process/preloader.h"
#include "rankwise/error.h"

namespace rankwise::agent {

/// Thrown out of Reactor::wait.
class KeeperLost : public Error {
 public:
  using Error::Error;
};

/// Starts ranks: cold through the keeper, or warm through the preload interpreter.
class Spawner {
 public:
  Spawner(Reactor& reactor, Console& console, Keeper keeper);
  Spawner(const Spawner&) = delete;
  Spawner& operator=(const Spawner&) = delete;
  /// Leaves no descendant.
  ~Spawner();

  /// From now on, ranks wait for the interpreter and fork from it.
  void start_preloading();

  /// While this holds, no process starts.
  void await_code(bool is_awaited);
  /// The working folder now holds that version. What was preloaded from it is loaded anew.
  void note_code(const std::string& version, const std::vector<std::string>& changed_paths);

  bool is_warm() const { return !awaits_code_ && (!preloader_ || preloader_->is_ready()); }

  /// The child has the attempt's lifetime.
  std::unique_ptr<Child> start(const Environment& variables, Fd out, Fd err,
                               const char* kind = kRankRequest);
  /// Ranks that nobody has been asked for yet end as if killed.
  void cancel_waiting();

  /// Ranks and all that they started, wherever those went, until each has been reaped.
  std::vector<pid_t> attempt_processes() const;

  /// Returns when to call it next.
  Deadline advance(Time now);

 private:
  void read_keeper();
  void follow_preloader();
  void send_waiting();

  Reactor& reactor_;
  Console& console_;
  Keeper keeper_;
  std::optional<Watch> keeper_watch_;
  Children children_;
  std::optional<Preloader> preloader_;
  std::deque<StartRequest> waiting_;
  bool preloads_ = false;
  bool awaits_code_ = false;
  Environment preloader_variables_;
};

}  // namespace rankwise::agent
