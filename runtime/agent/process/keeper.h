#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/environment.h"
#include "base/fd.h"

/// The keeper is the agent's child and the ancestor of every rank. Each of the two is a
/// subreaper and kills all that is left when the other dies, so neither SIGKILL nor setsid leaves
/// a process behind.
///
/// It speaks the same packets as preload.py:
///
///     request   KIND \0 ID \0 NAME=VALUE \0 ...   with descriptors for 1, 2 and so on
///     answers   "started ID PID", "failed ID ERRNO", "exited PID STATUS"
///
/// A NAME such as "#2" is no variable: it replaces the command's second word from the end.
/// preload.py also says "helper PID" of a process that is to outlive the ranks. It also takes
/// kChangeRequest, with a file that lists paths, and answers "ready" or "outdated". It
/// starts no process before kAcceptedNotice, since the agent looks for those that an import
/// started.
namespace rankwise::agent {

inline constexpr std::size_t kMaxPacketBytes = 200 << 10;
inline constexpr char kArgumentPrefix = '#';
inline constexpr const char* kRankRequest = "rank";
inline constexpr const char* kPreloadRequest = "preload";
inline constexpr const char* kCheckRequest = "check";
inline constexpr const char* kChangeRequest = "changed";
inline constexpr const char* kAcceptedNotice = "accepted";

/// What the keeper can start.
struct Programs {
  std::string file;
  std::vector<std::string> rank_command;
  std::vector<std::string> preload_command;
  std::vector<std::string> check_command;
  Environment environment;
};

struct Keeper {
  pid_t pid = 0;
  /// Closing it ends the keeper and everything below.
  Fd socket;
  /// What the agent had before it, such as the tee of `rankwise run ... > >(tee log)`.
  std::vector<pid_t> bystanders;
};

/// Forks. Call it before starting a thread or opening a descriptor.
Keeper start_keeper(const Programs& programs);

}  // namespace rankwise::agent
