#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "job/json.h"
#include "job/timestamp.h"
#include "protocol/report.h"

/// A TrainingJob's status. crds/source/trainingjob.yaml describes the public fields.
namespace rankwise::job {

using protocol::MemberId;

enum class Phase { pending, running, restarting, suspended, succeeded, failed };
std::string_view name_of(Phase phase);

struct Condition {
  std::string type;
  bool holds = false;
  std::string reason;
  std::string message;
  Timestamp since;

  bool operator==(const Condition&) const = default;
};

struct Failure {
  int attempt = 0;
  std::optional<int> rank;
  std::string pod_name;
  std::string node_name;
  std::string reason;
  std::optional<int> exit_code;
  std::string log_tail;
  Timestamp time;
  /// As in protocol::Divergence.
  std::optional<std::int64_t> step, unsound_from;

  bool operator==(const Failure&) const = default;
};

struct Progress {
  std::int64_t step = 0;
  std::optional<std::int64_t> total_steps;
  StringMap metrics;
  std::optional<std::int64_t> seconds_left;
  std::optional<int> slowest_rank;
  std::optional<int> data_wait_percent;
  std::optional<std::int64_t> saved_step, safe_step;
  std::string storage_problem;
  std::optional<Timestamp> stalled_since;

  bool operator==(const Progress&) const = default;
};

struct SaveCutShort {
  int attempt = 0;
  std::int64_t step = 0;
  Timestamp time;

  bool operator==(const SaveCutShort&) const = default;
};

struct NodeFailures {
  std::string node_name;
  int count = 0;

  bool operator==(const NodeFailures&) const = default;
};

/// A pod that held a node rank, and was retired while the others stayed.
struct MemberLoss {
  std::string pod_name;
  std::string node_name;
  int node_rank = 0;
  std::string reason;
  Timestamp time;
  std::string replacement;
  /// Until the ranks were started again.
  std::optional<double> seconds;
  int attempt = 0;
  std::string log_tail;

  bool operator==(const MemberLoss&) const = default;
};

struct CodeStatus : protocol::CodeState {
  std::string version;
  /// With CodePhase::failed.
  std::optional<Timestamp> waits_until;

  bool operator==(const CodeStatus&) const = default;
};

struct SilentMachine {
  std::string node_name;
  Timestamp time;

  bool operator==(const SilentMachine&) const = default;
};

/// A machine that the job's pods leave, and are kept off.
struct AvoidedNode {
  std::string node_name;
  /// kNotice or kHealthCheck.
  std::string reason;
  /// The taint or the condition, or the end of the check's output.
  std::string message;
  Timestamp time;
  /// The pod whose check failed.
  std::string pod_name;
  /// When members leave it even if no replacement is ready.
  std::optional<Timestamp> leave_time;

  bool operator==(const AvoidedNode&) const = default;
};

inline constexpr const char* kNotice = "Notice";
inline constexpr const char* kHealthCheck = "HealthCheck";

/// Pods by which an elastic job grows under Kueue, which admits them together as a group.
struct Increment {
  /// That of its first member.
  int number = 0;
  /// 0 once it is given up.
  int size = 0;
  std::vector<MemberId> members;

  bool operator==(const Increment&) const = default;
};

/// The roster, and what the operator must remember to write the next.
struct RosterRecord : protocol::Roster {
  /// The coordinator has answered with a roster of this set, so a loss need not end the set.
  bool is_taken = false;
  int next_member = 0;
  /// Their pods are yet to be created. Any other that is missing was deleted.
  std::vector<MemberId> awaited;
  /// Since when a loss has kept the ranks from running.
  std::optional<Timestamp> waiting_since;
  std::optional<Timestamp> last_loss_time;
  /// Losses of one attempt are one setback.
  std::optional<int> last_lost_attempt;
  /// Pods that keep failing are made ever more slowly.
  std::optional<Timestamp> create_after;
  int spare_failures = 0;
  std::optional<Timestamp> add_spare_after;
  /// Those that Kubernetes may not yet know to be gone.
  std::vector<SilentMachine> silent_machines;
  /// Spares that were made with the node rank that they are to take over.
  std::vector<protocol::Seat> successors;
  /// When the last of `former` gave up its node rank.
  std::optional<Timestamp> vacated_time;

  // Of an elastic job.
  /// Spec::nodes when the set began.
  int first_aim = 0;
  /// Since when a first start has had enough pods, but not all.
  std::optional<Timestamp> enough_since;
  std::optional<Timestamp> growth_time, grow_after;
  /// Growths in a row that a loss soon undid.
  int flaps = 0;
  std::vector<Increment> increments;

  /// Null for a pod of the set's own group.
  const Increment* increment_of(MemberId member) const;
  /// Empty unless it is a successor.
  std::optional<int> destined_rank(MemberId member) const;
  MemberId add_newcomer() { return awaited.emplace_back(MemberId{next_member++}); }
  bool operator==(const RosterRecord&) const = default;
};

enum class SetState {
  /// A missing pod is yet to be created.
  creating,
  /// Every pod has existed, so a missing one was lost.
  created,
  /// Judged. Its pods are being stopped, and its place in a queue given up.
  ending,
  /// It holds nothing any more.
  ended,
};

/// Each step of a set is stored here before it is acted on, so the operator may die at any point.
struct SetRecord {
  int number = 0;
  SetState state = SetState::creating;
  /// How many pods it began with.
  int nodes = 0;
  /// Spec::hash_for it, when it began.
  std::string spec_hash;

  // What its agents were told.
  int first_attempt = 0;
  int restarts_before = 0;
  int restart_limit = 0;

  double seconds_lost_before = 0;
  /// What there is to release, whatever the spec says by then.
  std::string gang;
  bool kueue = false;
  /// Sets in a row that ended early.
  int setbacks = 0;
  /// Those of them that ended with no cause in the cluster.
  std::optional<int> unexplained_losses;
  /// The furthest step that an earlier set reported.
  std::int64_t step_before = 0;

  std::optional<Timestamp> running_since;
  /// Since when it has held some pods while the others were refused.
  std::optional<Timestamp> partial_since;
  /// Since when it has waited for the remaining pods to exit, before it is judged.
  std::optional<Timestamp> exiting_since;
  /// When training was interrupted, until it runs again.
  std::optional<Timestamp> lost_since;
  /// The next set begins no earlier.
  std::optional<Timestamp> retry_time;

  /// Unset where any loss ends the set: without the agent, with Recreate, and from release 0.1.0.
  std::optional<RosterRecord> roster;
  /// With no roster: its node 0 has answered the operator, so the way there works.
  bool has_answered = false;
  /// The spares that Kueue was asked for. A group that it has admitted cannot grow.
  int queued_spares = 0;
  /// Pods whose machine or agent does not answer, which are removed without waiting for either.
  std::vector<std::string> abandoned;

  /// How many node ranks it has now.
  int size() const { return roster ? roster->nodes.value_or(nodes) : nodes; }
  MemberId member_at(int node_rank) const {
    return roster ? roster->member_at(node_rank) : MemberId{node_rank};
  }
  bool is_active() const { return state == SetState::creating || state == SetState::created; }
  bool operator==(const SetRecord&) const = default;
};

struct Status {
  std::vector<Condition> conditions;
  Phase phase = Phase::pending;
  std::string message;
  std::string launch;
  int attempt = 0;
  int restarts = 0;
  int disruptions = 0;
  int nodes = 0;
  int world_size = 0;
  int ready_nodes = 0;
  int spares_ready = 0;
  std::string selector;
  std::optional<Timestamp> start_time;
  std::optional<Timestamp> completion_time;
  std::int64_t observed_generation = 0;
  double seconds_lost = 0;
  std::vector<Failure> failures;
  std::vector<MemberLoss> losses;
  std::vector<protocol::RestartTimes> restart_seconds;
  std::optional<CodeStatus> code;
  std::optional<Progress> progress;
  protocol::Work work;
  std::optional<SaveCutShort> save_cut_short;
  std::vector<NodeFailures> node_failures;
  std::vector<AvoidedNode> avoided_nodes;
  /// The node ranks of the pods that have failed their health check since the ranks last ran.
  std::vector<int> failed_checks;
  bool has_passed_check = false;
  std::optional<SetRecord> set;

  bool is_finished() const { return phase == Phase::succeeded || phase == Phase::failed; }
  /// The share of the time since the first step that went into new steps. Empty before there is
  /// one.
  std::optional<double> goodput_percent() const;
  /// The `Running` condition's reason; empty before the first write.
  std::string_view reason() const;
  bool operator==(const Status&) const = default;
};

Status parse_status(const Json& status);
Json to_json(const Status& status);

}  // namespace rankwise::job
