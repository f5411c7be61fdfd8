#include "job/status.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/json_fields.h"

namespace rankwise::job {
namespace {

constexpr std::array<std::string_view, 6> kPhases{"Pending",   "Running",   "Restarting",
                                                  "Suspended", "Succeeded", "Failed"};
constexpr std::array<std::string_view, 4> kSetStates{"Creating", "Created", "Ending", "Ended"};

/// A condition's "True" or "False".
struct Truth {
  bool& holds;
};

struct StatusStyle : JsonStyle {
  static constexpr bool kOmitsEmpty = true;
  static constexpr bool kIsLenient = true;

  static Json write(Timestamp time) { return format_timestamp(time); }
  static Json write(Truth truth) { return truth.holds ? "True" : "False"; }
  static void read(const Json& json, Timestamp& time) { time = timestamp_of(json).value_or(time); }
  static void read(const Json& json, Truth truth) { truth.holds = json == "True"; }
};

}  // namespace

static const auto& names_of(Phase) { return kPhases; }
static const auto& names_of(SetState) { return kSetStates; }

static void fields(Failure& failure, auto& field) {
  field("attempt", failure.attempt);
  field("rank", failure.rank);
  field("podName", failure.pod_name);
  field("nodeName", failure.node_name);
  field("reason", failure.reason);
  field("exitCode", failure.exit_code);
  field("logTail", failure.log_tail);
  field("time", failure.time);
  field("step", failure.step)("unsoundFrom", failure.unsound_from);
}

static void fields(Progress& progress, auto& field) {
  field("step", progress.step);
  field("totalSteps", progress.total_steps);
  field("metrics", progress.metrics);
  field("secondsLeft", progress.seconds_left);
  field("slowestRank", progress.slowest_rank);
  field("dataWaitPercent", progress.data_wait_percent);
  field("savedStep", progress.saved_step);
  field("safeStep", progress.safe_step);
  field("storageProblem", progress.storage_problem);
  field("stalledSince", progress.stalled_since);
}

static void fields(SaveCutShort& save, auto& field) {
  field("attempt", save.attempt);
  field("step", save.step);
  field("time", save.time);
}

static void fields(NodeFailures& node, auto& field) {
  field("nodeName", node.node_name);
  field("count", node.count);
}

static void fields(Condition& condition, auto& field) {
  field("type", condition.type);
  field("status", Truth{condition.holds});
  field("reason", condition.reason);
  field("message", condition.message);
  field("lastTransitionTime", condition.since);
}

static void fields(MemberLoss& loss, auto& field) {
  field("podName", loss.pod_name)("nodeName", loss.node_name)("nodeRank", loss.node_rank);
  field("reason", loss.reason)("time", loss.time);
  field("replacement", loss.replacement)("seconds", loss.seconds);
  field.rare("attempt", loss.attempt)("logTail", loss.log_tail);
}

static void fields(CodeStatus& code, auto& field) {
  protocol::fields(static_cast<protocol::CodeState&>(code), field);
  field("version", code.version)("waitsUntil", code.waits_until);
}

static void fields(SilentMachine& machine, auto& field) {
  field("nodeName", machine.node_name)("time", machine.time);
}

static void fields(AvoidedNode& node, auto& field) {
  field("nodeName", node.node_name)("reason", node.reason)("message", node.message);
  field("time", node.time)("podName", node.pod_name)("leaveTime", node.leave_time);
}

static void fields(Increment& increment, auto& field) {
  field("number", increment.number)("size", increment.size)("members", increment.members);
}

static void fields(RosterRecord& roster, auto& field) {
  protocol::fields(static_cast<protocol::Roster&>(roster), field);
  field("taken", roster.is_taken)("nextMember", roster.next_member)("awaited", roster.awaited);
  field("waitingSince", roster.waiting_since)("lastLossTime", roster.last_loss_time);
  field("lastLostAttempt", roster.last_lost_attempt)("createAfter", roster.create_after);
  field.rare("spareFailures", roster.spare_failures)("addSpareAfter", roster.add_spare_after);
  field("silentMachines", roster.silent_machines)("successors", roster.successors);
  field("vacatedTime", roster.vacated_time)("enoughSince", roster.enough_since);
  field("growthTime", roster.growth_time)("growAfter", roster.grow_after);
  field.rare("firstAim", roster.first_aim)
      .rare("flaps", roster.flaps)("increments", roster.increments);
}

static void fields(SetRecord& set, auto& field) {
  field("number", set.number);
  field("state", set.state);
  field("nodes", set.nodes);
  field("specHash", set.spec_hash);
  field("firstAttempt", set.first_attempt);
  field("restartsBefore", set.restarts_before);
  field("restartLimit", set.restart_limit);
  field("secondsLostBefore", set.seconds_lost_before);
  field("gang", set.gang);
  field("kueue", set.kueue);
  field("setbacks", set.setbacks);
  field("unexplainedLosses", set.unexplained_losses);
  field("stepBefore", set.step_before);
  field("runningSince", set.running_since);
  field("partialSince", set.partial_since);
  field("exitingSince", set.exiting_since);
  field("lostSince", set.lost_since);
  field("retryTime", set.retry_time);
  field("roster", set.roster).rare("queuedSpares", set.queued_spares)("abandoned", set.abandoned);
  field.rare("hasAnswered", set.has_answered);
}

static void fields(Status& status, auto& field) {
  field("conditions", status.conditions);
  field("phase", status.phase);
  field("message", status.message);
  field("launch", status.launch);
  field("attempt", status.attempt);
  field("restarts", status.restarts);
  field("disruptions", status.disruptions);
  field("nodes", status.nodes);
  field.rare("worldSize", status.world_size);
  field("readyNodes", status.ready_nodes);
  field.rare("sparesReady", status.spares_ready);
  field("selector", status.selector);
  field("startTime", status.start_time);
  field("completionTime", status.completion_time);
  field("observedGeneration", status.observed_generation);
  field("secondsLost", status.seconds_lost);
  field("failures", status.failures);
  field("losses", status.losses);
  field("restartSeconds", status.restart_seconds);
  field("workspace", status.code);
  field("progress", status.progress);
  field.rare("highestStep", status.work.highest_step);
  field.rare("secondsTrained", status.work.seconds_trained);
  field.rare("secondsRepeated", status.work.seconds_repeated);
  field.rare("secondsSaving", status.work.seconds_saving);
  field.rare("secondsWarmingUp", status.work.seconds_warming_up);
  field.rare("secondsWaitingForData", status.work.seconds_waiting);
  field("saveCutShort", status.save_cut_short);
  field("nodeFailures", status.node_failures);
  field("avoidedNodes", status.avoided_nodes);
  field("failedChecks", status.failed_checks).rare("passedCheck", status.has_passed_check);
  field("set", status.set);
}

std::string_view name_of(Phase phase) { return kPhases.at(static_cast<std::size_t>(phase)); }

const Increment* RosterRecord::increment_of(MemberId member) const {
  const auto found = std::ranges::find_if(increments, [&](const Increment& increment) {
    return std::ranges::count(increment.members, member) > 0;
  });
  return found == increments.end() ? nullptr : &*found;
}

std::optional<int> RosterRecord::destined_rank(MemberId member) const {
  const auto found = std::ranges::find(successors, member, &protocol::Seat::member);
  return found == successors.end() ? std::nullopt : std::optional(found->node_rank);
}

std::optional<double> Status::goodput_percent() const {
  if (work.seconds() == 0) return std::nullopt;
  return std::round(1000 * work.seconds_trained / (work.seconds() + seconds_lost)) / 10;
}

std::string_view Status::reason() const {
  const auto found = std::ranges::find(conditions, "Running", &Condition::type);
  return found == conditions.end() ? std::string_view() : found->reason;
}

Status parse_status(const Json& json) {
  Status status;
  read_json(json, status, StatusStyle());
  return status;
}

Json to_json(const Status& status) {
  Json json = write_json(status, StatusStyle());
  if (const auto percent = status.goodput_percent())
    json.set("goodputPercent", *percent).set("secondsRepeated", status.work.seconds_repeated);
  if (status.progress && status.progress->seconds_left) {
    const std::chrono::seconds left(*status.progress->seconds_left);
    put(json, {"progress", "timeLeft"}, format_duration(left));
  }
  return json;
}

}  // namespace rankwise::job
