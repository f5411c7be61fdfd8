#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "agent/output/console.h"
#include "agent/output/process_output.h"
#include "agent/process/keeper.h"
#include "agent/timing.h"
#include "base/environment.h"
#include "net/reactor.h"
#include "rankwise/error.h"

namespace rankwise::agent {

/// Thrown out of Reactor::wait.
class KeeperLost : public Error {
 public:
  using Error::Error;
};

/// A process that was asked for. The Spawner fills it in as news arrives.
struct Child {
  /// 0 until it has started. It leads its own process group.
  pid_t pid = 0;
  std::optional<Time> started_at, ended_at;
  int wait_status = 0;
  /// The errno that kept it from starting.
  int start_error = 0;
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

  std::shared_ptr<const Child> start(const Environment& variables, Fd out, Fd err);
  /// Ranks that nobody has been asked for yet end as if killed.
  void cancel_waiting();

  /// Ranks and all that they started, wherever those went, until each has been reaped.
  std::vector<pid_t> rank_processes() const;

  /// Returns when to call it next.
  Deadline advance(Time now);

 private:
  struct Request {
    long id = 0;
    std::string packet;
    std::vector<Fd> descriptors;
    std::shared_ptr<Child> child;
    Environment variables;
  };
  /// A variable that a preloaded module looked up.
  struct Read {
    std::string module;
    std::optional<std::string> value;
  };
  struct Interpreter {
    std::shared_ptr<Child> child;
    std::unique_ptr<ProcessOutput> output;
    Fd socket;
    std::optional<Watch> watch;
    Deadline ready_by;
    bool has_imported = false;
    /// What it keeps for the ranks, such as the template of loader workers.
    std::set<pid_t> helpers;
    std::map<std::string, Read> reads;
    bool has_told_of_reads = false;

    bool is_ready() const { return has_imported && child->pid != 0; }
  };

  Request make_request(const char* kind, const Environment& variables, std::vector<Fd> descriptors);
  bool send(const Fd& socket, Request& request);
  void send_waiting();
  /// False if the preloaded modules saw other variables than this rank has.
  bool can_fork(const Request& request);
  /// False when the other end has closed.
  bool read_answers(const Fd& socket);
  void handle(const std::string& answer);
  void go_cold(const std::string& reason);

  Reactor& reactor_;
  Console& console_;
  Keeper keeper_;
  std::optional<Watch> keeper_watch_;
  std::unique_ptr<Interpreter> interpreter_;
  std::optional<std::string> refusal_;

  long next_id_ = 0;
  std::deque<Request> waiting_;
  std::map<long, Request> unanswered_;
  std::map<pid_t, std::shared_ptr<Child>> running_;
};

}  // namespace rankwise::agent
