#pragma once

#include <array>

#include "base/json_fields.h"
#include "protocol/report.h"

/// A report as JSON. Readers ignore keys that they do not know.
namespace rankwise::protocol {

inline constexpr std::size_t kMaxFailures = 5;

inline constexpr std::array<std::string_view, 8> kOutcomes{
    "waiting", "running", "completed", "failed", "recreate", "stopped", "peerLost", "unhealthy"};
constexpr const auto& names_of(Outcome) { return kOutcomes; }

void fields(Failure& failure, auto& field) {
  field("attempt", failure.attempt)("rank", failure.rank)("nodeRank", failure.node_rank);
  field("reason", failure.reason)("exitCode", failure.exit_code);
  field("logTail", failure.log_tail)("time", failure.time)("divergence", failure.divergence);
  field.rare("ofNewCode", failure.is_of_new_code);
}

void fields(Safety& safety, auto& field) {
  field("savedStep", safety.saved_step)("safeStep", safety.safe_step)
      .rare("storageProblem", safety.storage_problem);
}

void fields(Work& work, auto& field) {
  field("highestStep", work.highest_step)("trained", work.seconds_trained);
  field("repeated", work.seconds_repeated)("saving", work.seconds_saving);
  field.rare("waiting", work.seconds_waiting);
  field.rare("warmingUp", work.seconds_warming_up);
}

void fields(Progress& progress, auto& field) {
  field("step", progress.step)("totalSteps", progress.total_steps)("metrics", progress.metrics);
  field("secondsLeft", progress.seconds_left)("slowestRank", progress.slowest_rank);
  field("stalledSince", progress.stalled_since);
  field("dataWaitShare", progress.data_wait_share)
      .rare("safety", progress.safety)
      .rare("work", progress.work);
}

// There are many, so the keys are short.
void fields(Sample& sample, auto& field) {
  field("t", sample.time)("a", sample.attempt)("step", sample.step)("loss", sample.loss);
  field("pace", sample.seconds_per_step);
}

void fields(Absence& absence, auto& field) {
  field("member", absence.member)("unheard", absence.unheard_seconds);
  field("silent", absence.silent_seconds).rare("hasJoined", absence.has_joined);
  field.rare("lastOutput", absence.last_output);
}

void fields(Presence& presence, auto& field) {
  field("term", presence.term)("absent", presence.absent)("missesMore", presence.misses_more);
  field("readySpares", presence.ready_spares)("pauseSeconds", presence.pause_seconds);
  field("hasLeft", presence.has_left).rare("hasRanks", presence.has_ranks);
  field.rare("sparesHoldSnapshots", presence.spares_hold_snapshots);
}

void fields(Report& report, auto& field) {
  field("outcome", report.outcome)("attempt", report.attempt)("restarts", report.restarts);
  field("lostNode", report.lost_node)("secondsLost", report.seconds_lost);
  field("failures", report.failures)("progress", report.progress);
  field("saveCutShort", report.save_cut_short).rare("lastOutput", report.last_output);
  field.rare("backingOff", report.is_backing_off).rare("neverJoined", report.never_joined);
  field.rare("operatorCharges", report.operator_charges).rare("flushing", report.is_flushing);
  field.rare("preparing", report.is_preparing).rare("passedCheck", report.has_passed_check);
  field("member", report.member)("presence", report.presence);
  field("lastRestart", report.last_restart).rare("samples", report.samples)("code", report.code);
}

/// Pods are not trusted. These shorten text and lists, and throw ConfigError for a number out of
/// range.
void check_bounds(Failure& failure);
void check_bounds(Safety& safety);
void check_bounds(Work& work);
void check_bounds(Progress& progress);
void check_bounds(Sample& sample);
void check_bounds(Presence& presence);
void check_bounds(Report& report);

}  // namespace rankwise::protocol
