#include "protocol/budget.h"

#include <algorithm>

#include "base/strformat.h"
#include "job/policy/bad_nodes.h"
#include "job/policy/policies.h"

namespace rankwise::job {
namespace {

constexpr int kFreeLosses = 3;

std::string last_failure(const Status& status) {
  return status.failures.empty() ? "a rank failed" : describe(status.failures.back());
}

bool is_fatal(const Pass& pass, const Failure& failure) {
  const auto reason = protocol::failure_reason_named(failure.reason);
  return reason &&
         protocol::is_fatal(*reason, failure.exit_code, pass.job.spec.restart.fatal_exit_codes);
}

void run_out(Pass& pass, const std::string& cause) {
  finish(pass, Phase::failed, "RestartLimitExceeded",
         strformat("restart.limit ({}) is used up: {}", pass.job.spec.restart.limit, cause));
}

/// False if the job has failed.
bool charge(Pass& pass, bool fatal, const std::string& cause) {
  using protocol::Charge;
  const Charge charge =
      protocol::charge_for(fatal, pass.status.restarts, pass.job.spec.restart.limit);
  if (charge == Charge::fatal)
    finish(pass, Phase::failed, "FatalExitCode", "fatal exit code: " + cause);
  if (charge == Charge::exhausted) run_out(pass, cause);
  if (charge == Charge::restart) ++pass.status.restarts;
  return charge == Charge::restart;
}

bool is_charged(Pass& pass, const Loss& loss) {
  if (loss.cost != Loss::Cost::unexplained) return loss.cost == Loss::Cost::charged;
  std::optional<int>& losses = pass.status.set->unexplained_losses;
  losses = was_healthy(pass) ? 0 : losses.value_or(0) + 1;
  if (losses > kFreeLosses) return true;
  if (loss.failure.reason != "Stopped") blame_node(pass.status, loss.failure.node_name);
  return false;
}

}  // namespace

std::optional<std::string> pay_for(Pass& pass, const Loss& loss) {
  const Failure& failure = loss.failure;
  if (!is_charged(pass, loss)) {
    ++pass.status.disruptions;
    pass.warn("Disrupted", failure.log_tail);
    return failure.log_tail + "; not charged";
  }
  std::string cause = describe(failure);
  // The agents may have charged this attempt just before they were lost.
  if (!record_failure(pass.status, failure)) return cause;
  pass.warn("RankFailed", cause);
  return charge(pass, is_fatal(pass, failure), cause) ? std::optional(cause) : std::nullopt;
}

void lose_set(Pass& pass, const Loss& loss) {
  if (const std::optional<std::string> cause = pay_for(pass, loss))
    restart_in_new_set(pass, *cause);
}

void restart_in_new_set(Pass& pass, const std::string& cause) {
  end_set(pass, Ending::setback);
  pass.status.phase = Phase::restarting;
  pass.say("Restarting", cause);
}

void follow_agents(Pass& pass, const protocol::Report& report) {
  const Status& status = pass.status;
  const std::string cause = last_failure(status);
  if (report.outcome == protocol::Outcome::recreate) return restart_in_new_set(pass, cause);

  const std::optional<std::int64_t> step =
      report.failures.empty() ? std::nullopt : status.failures.back().step;
  if (step && (status.restarts < status.set->restart_limit ||
               std::ranges::count(status.failures, step, &Failure::step) > 1)) {
    return finish(pass, Phase::failed, "NonFiniteLoss",
                  strformat("the loss stopped being finite at step {} again after a rollback: {}",
                            *step, cause));
  }
  const bool fatal = !report.failures.empty() && is_fatal(pass, status.failures.back());
  if (!fatal && status.restarts < status.set->restart_limit) {
    // They gave up with restarts to spare: trying again would end the same way.
    return finish(pass, Phase::failed, "AgentFailed", cause);
  }
  // The agents know only the limit that they started with, which may have been raised since.
  if (charge(pass, fatal, cause)) restart_in_new_set(pass, cause);
}

void enforce_lowered_limit(Pass& pass) {
  const int restarts = pass.status.restarts;
  if (restarts > pass.job.status.restarts && restarts > pass.job.spec.restart.limit) {
    run_out(pass, last_failure(pass.status));
  }
}

}  // namespace rankwise::job
