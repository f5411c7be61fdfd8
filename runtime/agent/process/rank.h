#pragma once

#include <sys/wait.h>

#include <memory>
#include <optional>

#include "agent/output/process_output.h"
#include "agent/process/heartbeat_reader.h"
#include "agent/process/rank_environment.h"
#include "agent/process/signalling.h"
#include "agent/process/spawner.h"
#include "agent/process/vaults.h"

namespace rankwise::agent {

/// The parts of an agent that outlive its attempts.
struct NodeServices {
  const LaunchOptions& options;
  Reactor& reactor;
  Console& console;
  Spawner& spawner;
  Vaults& vaults;

  /// All that the keeper has started for the ranks or the health check, but for the vaults.
  std::vector<pid_t> attempt_processes() const;
};

/// More people may read a job's status than its logs.
std::string without_token(std::string output, const LaunchOptions& options);

/// One run of the user's command: a rank, or with `once_per_node` the launcher of this node's.
class Rank {
 public:
  Rank(const NodeServices& services, const AttemptIdentity& identity, int local_rank);

  /// Unknown for a launcher.
  std::optional<int> number() const { return number_; }
  pid_t pid() const { return child_->pid; }
  std::optional<Time> started_at() const { return child_->started_at; }
  bool has_exited() const { return child_->ended_at.has_value(); }
  bool has_failed() const { return fate() == Fate::failed; }
  bool was_killed() const { return WIFSIGNALED(child_->wait_status); }
  ProcessOutput& output() { return output_; }

  /// The end of its output, without the token.
  std::string log_tail() const;

  /// To its process group. One that has not started yet gets it when it has.
  void signal(int signal);
  /// From now on its death is the agent's doing.
  void expect_kill();
  bool group_is_gone() const;
  /// Returns when to call it next.
  Deadline advance(Time now);

  /// It has raised an error of its own before `time`, and has yet to exit.
  bool was_failing_before(Time time, const std::map<int, Heartbeat>& heartbeats);
  /// It was killed from outside, crashed or never started.
  bool failed_conclusively() const;
  RankEnd describe_end(const std::map<int, Heartbeat>& heartbeats);

 private:
  Fate fate() const;
  std::optional<Time> error_began(Time now) const;
  void describe_failure(RankEnd& end) const;

  const LaunchOptions& options_;
  const Spawner& spawner_;
  ProcessGroup group_;
  int world_size_;
  std::optional<int> number_;
  ProcessOutput output_;
  /// TORCHELASTIC_ERROR_FILE, which `@record` writes as the exception passes.
  Fd error_file_;
  std::int64_t oom_kills_before_ = 0;
  std::unique_ptr<const Child> child_;
  int pending_signal_ = 0;
  bool expects_kill_ = false;
};

}  // namespace rankwise::agent
