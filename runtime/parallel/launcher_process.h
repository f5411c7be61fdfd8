#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "agent/launch.h"
#include "net/channel.h"
#include "parallel/stop_relay.h"

namespace rankwise::parallel {

/// The values of kChildRoleVariable.
inline constexpr const char* kLauncherRole = "parallel-launcher";
inline constexpr const char* kRankRole = "parallel-rank";

/// A command that acts on both roles.
struct Program {
  std::string file;
  std::vector<std::string> arguments;
};

/// The launcher forks, takes signals and reaps every child, so it gets a process of its own.
class LauncherProcess {
 public:
  LauncherProcess(const Program& program, const agent::LaunchOptions& options);
  LauncherProcess(const LauncherProcess&) = delete;
  LauncherProcess& operator=(const LauncherProcess&) = delete;
  /// Kills the launch if it still runs.
  ~LauncherProcess();

  /// When Ctrl-C ends the wait, the ranks are stopped first; a second one kills them.
  agent::LaunchResult wait();

 private:
  std::string receive_result();
  void stop();
  std::string reap();

  StopRelay relay_;
  std::optional<Channel> channel_;
  pid_t pid_ = 0;
  bool stopping_ = false;
};

/// The other end: what a process in kLauncherRole does. Returns its exit code.
int serve_as_launcher(const Program& program);

}  // namespace rankwise::parallel
