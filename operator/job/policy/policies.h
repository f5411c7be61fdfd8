#pragma once

#include <string>

#include "job/policy/pass.h"

/// The policies, by the file that holds them.
namespace rankwise::job {

inline constexpr const char* kDeadlineExceeded = "DeadlineExceeded";

// reports.cpp: counts, failures and progress come from the agents.
void absorb_reports(Pass& pass);

// failures.cpp: the record of who failed.
/// True if its attempt had no failure yet.
bool record_failure(Status& status, const Failure& failure);
/// Such as "rank 2 (pod a-0-1 on node-3) exited with code 1: ValueError: bad batch".
std::string describe(const Failure& failure);

// verdict.cpp: whether a set completed, failed or was disrupted.
void judge_set(Pass& pass);

// budget.cpp: what a failure or a disruption costs.
/// For a failure that no agent has counted.
void charge_failure(Pass& pass, const Failure& failure);
/// For a set that its agents ended with Outcome::recreate or Outcome::failed.
void follow_agents(Pass& pass, const protocol::Report& report);
void count_disruption(Pass& pass, const std::string& what_happened);
/// A disruption that may be the job's own doing. Charged once it keeps happening to a job that gets
/// nowhere. `failure.log_tail` says what happened.
void count_unexplained_loss(Pass& pass, const Failure& failure);
void enforce_lowered_limit(Pass& pass);

// sets.cpp: the steps from one set to the next.
/// A setback delays the next set; a request by the user does not.
enum class Ending { setback, request };
/// It ran for long, or got further than any before it, as a crash at one step never does.
bool was_healthy(const Pass& pass);
void end_set(Pass& pass, Ending ending);
void finish(Pass& pass, Phase phase, std::string reason, std::string message);
void retire_set(Pass& pass);
void start_set(Pass& pass);
void track_creation(Pass& pass);
/// True once nothing of the job runs, or is worth waiting for.
bool pods_have_stopped(Pass& pass);

// spec_changes.cpp: suspend, resume and resize.
void follow_spec(Pass& pass);

// deadlines.cpp
void start_clock(Pass& pass);
void enforce_deadline(Pass& pass);
/// Of a job that has passed a deadline, once its pods have stopped.
void record_last_output(Pass& pass);
bool has_outlived_ttl(Pass& pass);

// waiting.cpp: whether the set runs, and if not, why.
void describe_set(Pass& pass);

// conditions.cpp
void update_conditions(Pass& pass);

// pacing.cpp: holds back a status that is not worth a write yet.
void pace_status(Pass& pass);

// actions.cpp: what makes the cluster match the status.
Actions plan_actions(Pass& pass);
PodPointer coordinator_of(const Pass& pass);

}  // namespace rankwise::job
