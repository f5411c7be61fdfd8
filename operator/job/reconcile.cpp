#include "job/reconcile.h"

#include "job/policy/policies.h"

namespace rankwise::job {
namespace {

/// In this order, what has already happened to the pods counts before a change or a deadline.
void advance(Pass& pass) {
  for (const auto policy :
       {start_clock, absorb_reports, judge_set, enforce_lowered_limit, follow_spec,
        enforce_deadline, retire_set, start_set, track_creation, describe_set}) {
    if (pass.status.is_finished()) break;
    policy(pass);
  }
  if (!pass.status.is_finished()) return;
  record_last_output(pass);
  retire_set(pass);
}

}  // namespace

Decision reconcile(const Job& job, const Observed& observed, Time now, const Timing& timing) {
  if (job.deleting) return {.status = job.status};  // the garbage collector takes what it owns

  Pass pass(job, observed, now, timing);
  advance(pass);
  update_conditions(pass);
  pace_status(pass);

  Decision decision{.actions = plan_actions(pass), .coordinator = coordinator_of(pass)};
  decision.status = std::move(pass.status);
  decision.events = std::move(pass.events);
  decision.look_again = pass.look_again;
  return decision;
}

}  // namespace rankwise::job
