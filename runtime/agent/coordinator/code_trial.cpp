#include "agent/coordinator/code_trial.h"

#include <csignal>
#include <utility>

namespace rankwise::agent {
namespace {

using protocol::CodePhase;

/// From the first step, or from the start of a program that reports none.
constexpr Seconds kTrial{60};

}  // namespace

bool CodeTrial::follow(const protocol::Handover& handover) {
  patience_ = Seconds(handover.push_wait_seconds.value_or(0));
  if (code_ == handover.roster.code || !handover.roster.code) return false;
  state_ = {.revision = handover.roster.code->revision,
            .phase = handover.push_wait_seconds ? CodePhase::switching : CodePhase::settled};
  waits_until_.reset();
  // A coordinator's first roster finds the ranks with its code, or finds none.
  return std::exchange(code_, handover.roster.code).has_value();
}

void CodeTrial::attempt_started(int attempt, Time now) {
  if (state_.phase == CodePhase::settled) return;
  state_ = {state_.revision, CodePhase::starting, state_.attempt.value_or(attempt)};
  started_at_ = now;
}

void CodeTrial::note_progress(std::optional<Time> first_step, bool reports_steps, Time now) {
  if (state_.phase != CodePhase::starting && state_.phase != CodePhase::stepping) return;
  if (first_step) state_.phase = CodePhase::stepping;
  if ((first_step || !reports_steps) && now - first_step.value_or(started_at_) >= kTrial)
    state_.phase = CodePhase::settled;
}

bool CodeTrial::has_barely_begun(Time now) const {
  return state_.phase == CodePhase::starting && patience_ > Seconds(0) &&
         now - started_at_ < kTrial;
}

std::optional<Time> CodeTrial::excuse(const protocol::Failure& failure, Time now) {
  const bool was_killed =
      failure.reason == FailureReason::signal && failure.exit_code == 128 + SIGKILL;
  if (state_.phase == CodePhase::settled || was_killed || patience_ <= Seconds(0))
    return std::nullopt;
  state_.phase = CodePhase::failed;
  keep_earliest(waits_until_, after(now, patience_));
  return waits_until_;
}

void CodeTrial::give_up_waiting() {
  if (state_.phase == CodePhase::failed) state_.phase = CodePhase::settled;
}

std::optional<protocol::CodeState> CodeTrial::state() const {
  return code_ ? std::optional(state_) : std::nullopt;
}

}  // namespace rankwise::agent
