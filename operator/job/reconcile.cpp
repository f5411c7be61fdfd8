#include "job/reconcile.h"

#include <utility>
#include "job/policy/policies.h"

namespace rankwise::job {
namespace {

/// In this order, what has already happened to the pods counts before a change or a deadline.
void advance(Pass& pass) {
  for (const auto policy :
       {start_clock, absorb_reports, follow_roster, follow_notices, follow_health_checks, judge_set,
        enforce_lowered_limit, follow_spec, follow_code, enforce_deadline, retire_set, start_set,
        track_creation, start_without_stragglers, change_members, keep_spares, choose_coordinator,
        bound_the_wait, describe_set}) {
    if (pass.status.is_finished()) break;
    policy(pass);
  }
  if (!pass.status.is_finished()) return;
  record_last_output(pass);
  retire_set(pass);
}

}  // namespace

void Contact::note(Answer latest, Time began, Time now) {
  if (std::exchange(answer, latest) != latest || since == Time()) since = now;
  asked = began;
  if (latest != Answer::silent) last_acknowledged = began;
}

Decision reconcile(const Job& job, const Observed& observed, Time now, const Timing& timing) {
  if (job.deleting) return {.status = job.status};  // the garbage collector takes what it owns

  Pass pass(job, observed, now, timing);
  advance(pass);
  begin_term_if_changed(pass);
  update_conditions(pass);
  pace_status(pass);

  Decision decision{.actions = plan_actions(pass), .questions = plan_questions(pass)};
  decision.status = std::move(pass.status);
  decision.events = std::move(pass.events);
  decision.look_again = pass.look_again;
  return decision;
}

}  // namespace rankwise::job
