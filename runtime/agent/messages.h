#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "agent/timing.h"
#include "protocol/report.h"
#include "rankwise/config.h"

/// What agents and their coordinator say to each other. Everything about ranks names its attempt,
/// so a late message never acts on a later one. Times travel as ages: no clocks need agree.
namespace rankwise::agent {

using protocol::FailureReason;
using protocol::MemberId;

inline constexpr std::size_t kMaxMessageBytes = 8 << 20;

/// Sent with the greeting.
struct Join {
  /// Unset: any that is free.
  std::optional<int> node_rank;
  int nnodes = 1;
  int nproc_per_node = 1;
  /// The address at which this agent reached the coordinator.
  std::string master_ip;
  std::string launch_name;
  /// It will send Ready.
  bool says_when_ready = false;

  // The rest is from agents that take rosters.
  std::optional<MemberId> member;
  /// Random, which tells an agent that dials again from a copy of its pod.
  std::string incarnation;
  int term = 0;
  /// The address from which it dialled.
  std::string own_ip;
};

/// An agent has no ranks, and could start some.
struct Ready {
  /// The latest that it was told to start, or -1.
  int attempt = -1;
  protocol::Report report;
  std::string launch_id;
  /// When a loss ended its last attempt.
  std::optional<Time> interrupted_at;
  protocol::Work work;
  /// How many Checks it has passed on this connection.
  int checks = 0;
};

/// The addresses of this node's vaults. Sent when they have changed, while it has no ranks.
struct Holdings {
  std::vector<std::string> vaults;
};

struct RankPulse {
  int rank = 0;
  std::optional<std::int64_t> step;
  std::optional<double> data_wait_share;
  /// In all, until its last report. Unset until it has.
  std::optional<double> seconds_waited_for_peers;
};

/// When the last rank so far reached each point on the way to its first step.
struct Milestones {
  std::optional<Time> joining, joined, resumed, stepped;

  void merge(const Milestones& other) {
    keep_latest(joining, other.joining);
    keep_latest(joined, other.joined);
    keep_latest(resumed, other.resumed);
    keep_latest(stepped, other.stepped);
  }
};

/// The answer to a Ping.
struct Pulse {
  int attempt = 0;
  /// When its last rank started: now, while they wait for the preload interpreter.
  std::optional<Time> started;
  std::optional<Time> first_beat, last_beat, first_output, last_output;
  Milestones milestones;
  std::vector<RankPulse> ranks;
  std::optional<protocol::Progress> progress;
  /// Absence::last_output. Empty while it has not changed.
  std::string last_words;
};

/// The first rank to report speaks for the job, unless only a later one has metrics: with pipeline
/// parallelism, only the last stage knows the loss.
inline bool says_more(const protocol::Progress& later,
                      const std::optional<protocol::Progress>& first) {
  return !first || (first->metrics.empty() && !later.metrics.empty());
}

struct RankFailed {
  int attempt = 0;
  Time first_sign;
  bool blames_peer = false;
  /// It was killed from outside or crashed, which no peer's failure brings about.
  bool is_conclusive = false;
};

enum class Fate { succeeded, failed, killed_by_agent };

/// How one rank ended, with the evidence for or against its being the root cause.
struct RankEnd {
  Fate fate = Fate::killed_by_agent;
  protocol::Failure failure;
  /// Such as "exited with code 3".
  std::string description;
  /// Its traceback's start, or else its exit.
  std::optional<Time> first_sign;
  bool blames_peer = false;

  // Gathered after a hang.
  bool was_frozen = false;
  bool was_in_collective = false;
  /// Equal for ranks whose main threads stood at the same place.
  std::optional<std::uint64_t> stack;
  std::optional<std::int64_t> step;
  std::optional<Time> last_progress;
};

/// This node's ranks and all their descendants are gone.
struct Ended {
  int attempt = 0;
  std::vector<RankEnd> ranks;
  /// One of them ended inside the save of this step.
  std::optional<std::int64_t> saving_step;
};

struct Signalled {
  int signal = 0;
};

using ToCoordinator = std::variant<Pulse, RankFailed, Ended, Signalled, Ready, Holdings>;

struct Refusal {
  std::string reason;
  /// The coordinator may be another job's, reached through a stale address.
  bool wrong_token = false;
  /// It has yet to get the roster that the agent has.
  bool is_behind = false;
};

/// The place that a member holds in one attempt, and what its ranks need to meet the others.
struct Assignment {
  int node_rank = 0;
  int first_rank = 0;
  int world_size = 1;
  int nnodes = 1;
  std::string master_ip;
  std::string launch_id;
  /// For the ranks' store, where the user has chosen none.
  std::string token;
  std::optional<int> store_port;
  int term = 0;
  /// Some member has been replaced, and may still have ranks behind a partition.
  bool follows_a_loss = false;
  /// The name of the master may lead nowhere, or to a lost pod.
  bool master_has_moved = false;
  /// Of the attempts before this one.
  protocol::Work work;
  std::vector<protocol::Divergence> divergences;
  /// For node 0: the Holdings of the spares.
  std::vector<std::string> former_vaults;
  /// Code::version. Empty for the one that the pod began with.
  std::string code;
  /// Of the last push that this coordinator has seen, or 0.
  std::int64_t code_revision = 0;
};

struct Ping {
  int term = 0;
  double silence_seconds = 0;
  /// The next attempt's, so that it is at hand by then.
  std::string code;
};

struct Start {
  int attempt = 0;
  Assignment assignment;
};

/// Kill the ranks and answer with Ended.
struct Halt {
  int attempt = 0;
  /// Save their stacks first.
  bool is_hang = false;
  /// A rank that began to fail before this gets a moment to finish: it may be the root cause.
  std::optional<Time> spare_before;
};

/// A failure was charged or excused, and another attempt follows.
struct Charged {
  protocol::Report report;
  std::string message;
};

/// Pass the signal to the ranks and answer with Ended.
struct Stop {
  int signal = 0;
  int node_rank = 0;
  /// With this, only that attempt ends, and the agent stays for the next roster.
  std::optional<int> attempt;
  /// Set if no node is leaving, and only the roster has changed. Nothing presses then, so the ranks
  /// get this long to finish their step before the grace period begins.
  std::optional<double> step_seconds;
};

/// Run the health check, and answer with Ready.
struct Check {
  /// Counts from 1 on each connection.
  int number = 0;
};

struct Finish {
  protocol::Report report;
  std::string message;
  int exit_code = 0;
};

using ToAgent =
    std::variant<Refusal, Ping, Start, Halt, Charged, Stop, Finish, Check, protocol::RestartTimes>;

std::string encode_join(const Join& join, const std::string& token);
std::string encode(const ToCoordinator& message, Time now);
std::string encode(const ToAgent& message, Time now);

/// These throw ConfigError for anything malformed.
Join decode_join(const Config& greeting);
ToCoordinator decode_to_coordinator(std::string_view text, Time now);
ToAgent decode_to_agent(std::string_view text, Time now);

}  // namespace rankwise::agent
