#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rankwise::protocol {

/// A log that does not begin with this has lost its start to the kubelet's rotation.
inline constexpr const char* kFirstLine = "rankwise: the output begins here";
/// With the attempt's number after it, this comes before the output of each.
inline constexpr std::string_view kAttemptMark = "rankwise: here begins attempt ";
inline constexpr const char* kMarkStartFlag = "--mark-start";

inline constexpr const char* kAgentInPod = "/.rankwise/bin/rankwise";

/// An unhealthy pod's exit code when its check could not run at all, which is no machine's fault.
inline constexpr int kCannotCheckExitCode = 127;

/// What the operator tells a pod's agent, beyond the variables.
struct AgentSettings {
  /// `launch: Node`: the command is itself a launcher.
  bool once_per_node = false;
  /// When false, a failure ends the set with Outcome::recreate instead of a restart in the pod.
  bool restart_in_place = true;
  int restart_limit = 0;
  /// Charged before this set began.
  int restarts = 0;
  std::vector<int> fatal_exit_codes;
  std::optional<int> hang_timeout_seconds;
  std::vector<std::string> preload;
  std::vector<std::string> setup;
  std::vector<std::string> health_check;
  int health_check_seconds = 300;
  std::optional<int> non_finite_steps;
  /// In an elastic job, whose variables leave the size open: how many pods the set began with.
  std::optional<int> first_nodes;
  int grace_period_seconds = 30;
  /// Where the agent writes its Report: the container's terminationMessagePath.
  std::string report_file;
  /// How much of that file the kubelet keeps, which depends on the number of containers.
  std::size_t report_bytes = 4096;
  /// A downward API file that comes to hold node 0's IP, for clusters that cache "no such name".
  std::string master_ip_file;
  /// Another, which is empty until every pod has started. From then on, joining is bounded.
  std::string all_started_file;
  /// How many files of protocol::kCodeFolder hold the code to unpack.
  int code_parts = 0;
  /// Begins the output with kFirstLine, and each attempt's with kAttemptMark.
  bool marks_start = false;
};

/// The arguments between the agent's path and the user's command, which follows them unchanged.
std::vector<std::string> agent_arguments(const AgentSettings& settings);

/// The arguments with which the agent copies itself to `destination`; its image has no shell.
std::vector<std::string> install_arguments(const std::string& destination);

}  // namespace rankwise::protocol
