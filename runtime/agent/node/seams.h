#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/messages.h"
#include "rankwise/log.h"

/// All that a Node touches. The agent puts processes and sockets behind these, and the simulator
/// puts models. Each `advance` returns when to call it next.
namespace rankwise::agent {

/// This node's ranks in one attempt, from their start until no descendant of theirs is left.
class Ranks {
 public:
  virtual ~Ranks() = default;

  virtual void signal(int signal) = 0;
  /// Passes the signal on, and lets the ranks' process groups end in their own time.
  virtual void stop(int signal) = 0;
  virtual void halt(const Halt& halt, Time now) = 0;
  virtual void kill() = 0;

  virtual Deadline advance(Time now) = 0;
  /// Ranks that have failed since the last call.
  virtual std::vector<RankFailed> take_failures() = 0;
  virtual bool is_over() const = 0;
  /// Zero until they are killed. A process in a stuck driver outlives SIGKILL.
  virtual Seconds time_since_kill(Time now) const = 0;

  /// A rank has exited, and should_stop() had said yes.
  virtual bool a_rank_left_on_a_stop() = 0;
  /// The end of the output of the rank that wrote last.
  virtual std::string last_output() = 0;
  /// The step of a save that a rank is in, or ended in.
  virtual std::optional<std::int64_t> saving_step() = 0;
  virtual Pulse pulse() = 0;
  virtual Ended ended() = 0;
};

struct CheckResult {
  /// How it ended, after the end of its output. Empty if it passed.
  std::string problem;
  /// The command itself is at fault, and not the machine.
  bool could_not_run = false;
};

/// One run of the health check.
class HealthCheck {
 public:
  virtual ~HealthCheck() = default;

  virtual Deadline advance(Time now) = 0;
  /// Set once it has failed, or has passed and left no process.
  virtual std::optional<CheckResult> result() const = 0;
};

class Machine {
 public:
  virtual ~Machine() = default;

  virtual std::unique_ptr<Ranks> start_ranks(const Start& start) = 0;
  virtual std::unique_ptr<HealthCheck> start_check() = 0;
  /// As in Ping.
  virtual void expect_code(const std::string& version) = 0;
  /// As in Holdings.
  virtual std::vector<std::string> vault_addresses() const = 0;
  /// Its modules are preloaded, or never will be.
  virtual bool is_warm() const = 0;
  virtual void say(LogLevel level, std::string message) = 0;
  /// Keeps it where the operator finds it once this agent has ended.
  virtual void save_report(const protocol::Report& report) = 0;
};

struct Destination {
  /// The coordinator in this process.
  bool is_own = false;
  /// Empty for node 0, by its name.
  std::string host;
  int port = 0;
};

struct LinkLoss {
  std::string reason;
  /// The time to join has passed.
  bool is_final = false;
  /// The connection stood, and nothing came for the peer timeout.
  bool is_silence = false;
};

/// One connection to a coordinator at a time.
class Link {
 public:
  virtual ~Link() = default;

  /// Closes what there is, and after `delay` tries until it has connected and sent `join`.
  virtual void dial(const Destination& destination, const Join& join, Seconds delay) = 0;
  virtual bool is_connected() const = 0;
  /// How long the other end's kernel has sent nothing.
  virtual Seconds silence() const = 0;
  virtual void send(const ToCoordinator& message) = 0;
  virtual std::vector<ToAgent> take_messages() = 0;
  /// Once, after the last of a connection's messages.
  virtual std::optional<LinkLoss> take_loss() = 0;
  virtual void close() = 0;
  virtual Deadline advance(Time now) = 0;
};

}  // namespace rankwise::agent
