#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "agent/timing.h"
#include "base/environment.h"
#include "protocol/report.h"

/// The launcher behind `rankwise run`, a pod's agent and `Parallel`.
namespace rankwise::agent {

inline constexpr int kMaxProcessesPerNode = 1024;
inline constexpr int kMaxNodes = 65536;
inline constexpr int kMaxRanks = kMaxNodes * kMaxProcessesPerNode;
/// The ranks are killed this long before the grace period ends, or a quarter of it, which leaves
/// time to report.
inline constexpr Seconds kLongestStopMargin{2};

struct RestartPolicy {
  int limit = 0;
  /// Charged before this launch began.
  int already_charged = 0;
  /// When false, a failure within the limit ends the launch with Outcome::recreate.
  bool in_place = true;
  std::vector<int> fatal_exit_codes;
  std::optional<Seconds> hang_timeout;
  /// A loss that is not finite for this many reports is a failure.
  std::optional<int> non_finite_steps;
  /// The longest wait before a restart, when failures follow each other quickly.
  Seconds max_backoff{30};
};

/// Where one of a rank's two output streams goes.
struct StreamRoute {
  bool to_console = true;
  bool to_file = false;
};

struct OutputOptions {
  /// Starts each line with "[rank N] ".
  bool prefix = false;
  /// Files are <log_dir>/<run id>/attempt_<N>/rank_<rank>/{stdout,stderr}.log.
  std::string log_dir;
  /// By local rank; ranks past the end go to the console only.
  std::vector<StreamRoute> stdout_routes;
  std::vector<StreamRoute> stderr_routes;
};

struct LaunchOptions {
  /// Executed as it is, once per rank.
  std::vector<std::string> command;
  /// The file to execute, if it is not command[0] looked up on PATH.
  std::string program;
  /// Added to this process's environment. The variables that identify a rank override it.
  Environment environment;

  int nproc_per_node = 1;
  int nnodes = 1;
  int node_rank = 0;
  /// Takes the rank that node 0 gives it as it arrives. `node_rank` then says only that it is not
  /// 0. A spare is such a node.
  bool takes_any_node_rank = false;
  std::string master_addr = "127.0.0.1";
  /// Unset: a free port on one node, else 29500.
  std::optional<int> master_port;
  /// Unset: in a pod, the master port less one. Elsewhere the agents meet on the master port and
  /// then leave it to the ranks, so a launch needs no fixed port but that one.
  std::optional<int> agent_port;
  /// Callers read RANKWISE_TOKEN and RANKWISE_AGENT_PORT with `read_launch_variables`.
  std::string token;
  /// Node 0 admits only nodes that give the same, which keeps apart launches that have no token.
  std::string launch_name;

  /// Node 0's policy holds for all nodes.
  RestartPolicy restart;
  int first_attempt = 0;
  /// Before this launch began.
  protocol::Work work;
  std::vector<protocol::Divergence> divergences;
  /// Python modules that ranks find imported.
  std::vector<std::string> preload;
  /// RANKWISE_CACHE_DIR.
  std::string cache_folder;

  /// For the whole launch. When it passes, the ranks are stopped as if by SIGTERM.
  std::optional<Seconds> timeout;
  /// For every node to join.
  std::optional<Seconds> join_timeout = Seconds(900);
  /// An agent that is silent for this long is lost.
  Seconds peer_timeout{20};
  /// From a stop until nothing is left.
  Seconds grace_period{30};
  /// The read end of a pipe. When its writer closes, the ranks are killed and the launch ends.
  int parent_fd = -1;

  OutputOptions output;
  /// torchrun's ROLE_NAME and TORCHELASTIC_RUN_ID, which is random if this is empty.
  std::string role = "default";
  std::string run_id;

  /// In a pod, the coordinator always listens, for the operator, and ranks get its IP.
  bool in_pod = false;
  /// As in protocol::AgentSettings.
  bool once_per_node = false;
  std::string report_file;
  std::size_t report_bytes = protocol::kTerminationMessageBytes;
  std::string master_ip_file;
  std::string all_started_file;
  /// RANKWISE_SET.
  std::string set;
  /// Set for an agent that takes rosters, on that port.
  std::optional<protocol::MemberId> member;
  int member_port = 0;
  /// As in Join.
  std::string incarnation;
  /// Runs once, before anything else.
  std::vector<std::string> setup;
  /// The Python that checks the GPUs before anything starts; empty for no check.
  std::string gpu_checker;
  /// Runs before the first attempt, and whenever the coordinator asks.
  std::vector<std::string> health_check;
  Seconds health_check_timeout{300};
  /// Each attempt has its own size. `nnodes` and `node_rank` hold only until there is a roster.
  bool is_elastic = false;
  /// The code that the pod mounts, if it has any.
  protocol::Code code;
  bool marks_attempts = false;
  /// Called about once a second, and at the end. Only the coordinator's reports tell all.
  std::function<void(const protocol::Report&)> on_report;

  /// A spare or a replacement, which knows no coordinator until it is handed a roster.
  bool is_newcomer() const { return member && static_cast<int>(*member) >= nnodes; }
  /// Otherwise it counts as ready for ranks whenever it is connected.
  bool says_when_ready() const { return member || !health_check.empty(); }
};

struct LaunchResult {
  /// 0, the root cause's code, 128 plus the signal that stopped the launch, 124 after a timeout,
  /// or 1 when a node was lost.
  int exit_code = 0;
  bool timed_out = false;
  /// One line that says how the launch ended. It has been logged, unless all went well.
  std::string message;
  /// With Outcome::failed, `report.failures.back()` is the root cause.
  protocol::Report report;
};

/// Sets the token, the agent port, the first attempt, the cache folder and the peer timeout from
/// their variables.
void read_launch_variables(LaunchOptions& options);

/// Throws a ConfigError that names the first option that cannot be used. Safe anywhere.
void check_options(const LaunchOptions& options);

/// Runs this node's ranks to the end, restarts included, and leaves no descendant behind, even if
/// this process is killed. Throws Error if the launcher itself cannot work.
///
/// It needs a process of its own, freshly executed and with one thread: it forks, takes over
/// signals, reaps every child and becomes their subreaper. SIGTERM to that process stops the job.
LaunchResult launch(const LaunchOptions& options);

}  // namespace rankwise::agent
