#include "agent/process/rank.h"

#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>

#include "agent/frameworks/torch.h"
#include "agent/process/process_tree.h"
#include "base/descriptors.h"
#include "base/errors.h"
#include "base/process.h"
#include "base/strformat.h"

namespace rankwise::agent {
namespace {

StreamRoute route_of(const std::vector<StreamRoute>& routes, int local_rank) {
  return local_rank < std::ssize(routes) ? routes[local_rank] : StreamRoute{};
}

OutputPlan plan_output(const LaunchOptions& options, const AttemptIdentity& identity,
                       int local_rank) {
  const OutputOptions& output = options.output;
  const int rank = identity.place.first_rank + local_rank;
  return {.prefix = output.prefix && !options.once_per_node ? strformat("[rank {}] ", rank) : "",
          .out = route_of(output.stdout_routes, local_rank),
          .err = route_of(output.stderr_routes, local_rank),
          .folder = strformat("{}/{}/attempt_{}/rank_{}", output.log_dir, identity.place.launch_id,
                              identity.attempt, rank)};
}

std::int64_t unix_seconds(Time time) {
  const auto wall = std::chrono::system_clock::now() - (Clock::now() - time);
  return std::chrono::floor<std::chrono::seconds>(wall.time_since_epoch()).count();
}

}  // namespace

std::vector<pid_t> NodeServices::attempt_processes() const {
  std::vector<pid_t> processes = spawner.attempt_processes();
  std::erase_if(processes, [&](pid_t pid) { return vaults.includes(pid); });
  return processes;
}

std::string without_token(std::string output, const LaunchOptions& options) {
  const std::string& token = options.token;
  // A short one could be any word.
  for (std::size_t at = 0; token.size() >= 16 && (at = output.find(token, at)) != output.npos;) {
    output.replace(at, token.size(), "<token>");
  }
  return output;
}

Rank::Rank(const NodeServices& services, const AttemptIdentity& identity, int local_rank)
    : options_(services.options),
      spawner_(services.spawner),
      world_size_(identity.place.world_size),
      output_(services.reactor, services.console, plan_output(options_, identity, local_rank)),
      oom_kills_before_(oom_kill_count()) {
  Environment variables = rank_environment(options_, identity, local_rank);
  if (!options_.once_per_node) {
    number_ = identity.place.first_rank + local_rank;
    error_file_ = memory_file("rankwise-error", "");
    variables["TORCHELASTIC_ERROR_FILE"] =
        can_see_processes() ? strformat("/proc/{}/fd/{}", ::getpid(), error_file_.get()) : "";
  }
  auto [out, err] = output_.take_writers();
  child_ = services.spawner.start(variables, std::move(out), std::move(err));
}

void Rank::signal(int signal) {
  if (has_exited()) return;
  if (pid() == 0) {
    pending_signal_ = signal;
  } else {
    group_.signal(pid(), signal, spawner_.attempt_processes());
  }
}

std::string Rank::log_tail() const {
  return without_token(output_.transcript().log_tail(), options_);
}

void Rank::expect_kill() { expects_kill_ = expects_kill_ || !has_exited(); }

bool Rank::group_is_gone() const { return has_exited() && (pid() == 0 || ::kill(-pid(), 0) != 0); }

Deadline Rank::advance(Time now) {
  if (pending_signal_ != 0 && pid() != 0) signal(std::exchange(pending_signal_, 0));
  group_.signal_orphans();
  return output_.advance(now);
}

bool Rank::was_failing_before(Time time, const std::map<int, Heartbeat>& heartbeats) {
  if (has_exited()) return false;
  const RankEnd end = describe_end(heartbeats);
  return end.first_sign && *end.first_sign < time && !end.blames_peer;
}

bool Rank::failed_conclusively() const {
  const int status = child_->wait_status;
  // NCCL's watchdog and an uncaught C++ error abort, and Gloo can raise SIGPIPE.
  return child_->start_error != 0 ||
         (WIFSIGNALED(status) && WTERMSIG(status) != SIGABRT && WTERMSIG(status) != SIGPIPE);
}

RankEnd Rank::describe_end(const std::map<int, Heartbeat>& heartbeats) {
  output_.drain();
  const Transcript& transcript = output_.transcript();
  const Time now = Clock::now();
  RankEnd end{.fate = fate(), .failure = {.rank = number_}};
  end.failure.log_tail = log_tail();
  if (end.fate == Fate::succeeded) {
    end.first_sign = child_->ended_at;
    end.failure.time = unix_seconds(*end.first_sign);
    return end;
  }
  end.first_sign = error_began(now);
  end.blames_peer = transcript.blames_peer(now);
  if (const auto inner = number_ ? std::nullopt : inner_failure(transcript.recent());
      inner && inner->rank < world_size_) {
    end.failure.rank = inner->rank;
    end.blames_peer = inner->blames_peer;
  }
  if (const auto found = heartbeats.find(end.failure.rank.value_or(-1));
      found != heartbeats.end()) {
    end.blames_peer = end.blames_peer || found->second.blames_peer;
    if (found->second.last_beat > end.first_sign) end.first_sign.reset();  // it carried on
  }
  if (end.fate == Fate::failed) {
    if (failed_conclusively()) end.blames_peer = false;
    if (failed_conclusively() || !end.first_sign) end.first_sign = child_->ended_at;
  }
  end.failure.time = unix_seconds(end.first_sign.value_or(now));
  describe_failure(end);
  return end;
}

Fate Rank::fate() const {
  const int status = child_->wait_status;
  if (!has_exited()) return Fate::killed_by_agent;
  if (child_->start_error != 0) return Fate::failed;
  if (status == 0) return Fate::succeeded;
  // A rank that the agent killed may still have reached its own exit first.
  return expects_kill_ && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL ? Fate::killed_by_agent
                                                                             : Fate::failed;
}

std::optional<Time> Rank::error_began(Time now) const {
  std::optional<Time> began = output_.transcript().error_began(now);
  struct stat file{};
  if (!began && ::fstat(error_file_.get(), &file) == 0 && file.st_size > 0) {
    const auto written =
        std::chrono::seconds(file.st_mtim.tv_sec) + std::chrono::nanoseconds(file.st_mtim.tv_nsec);
    began = now - (std::chrono::system_clock::now().time_since_epoch() - written);
  }
  return began;
}

void Rank::describe_failure(RankEnd& end) const {
  protocol::Failure& failure = end.failure;
  if (const int error = child_->start_error) {
    failure.reason = FailureReason::start_error;
    failure.exit_code = error == ENOENT ? 127 : 126;  // as in a shell
    end.description = SystemError("cannot start " + options_.command.front(), error).what();
    failure.log_tail = end.description;
    return;
  }
  const int status = end.fate == Fate::failed ? child_->wait_status : SIGKILL;
  failure.reason = WIFSIGNALED(status) ? FailureReason::signal : FailureReason::error;
  failure.exit_code = exit_code_of(status);
  end.description = describe_exit(status);
  if (!number_ && failure.rank) end.description = "failed, and its launcher " + end.description;
  if (end.fate == Fate::failed && failure.exit_code == 128 + SIGKILL &&
      oom_kill_count() > oom_kills_before_) {
    failure.reason = FailureReason::oom_killed;
    end.description = "was killed for lack of memory";
  }
}

}  // namespace rankwise::agent
