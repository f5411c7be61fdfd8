#include "protocol/budget.h"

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

void restart(Pass& pass, const std::string& cause) {
  end_set(pass, Ending::setback);
  pass.status.phase = Phase::restarting;
  pass.say("Restarting", cause);
}

void run_out(Pass& pass, const std::string& cause) {
  finish(pass, Phase::failed, "RestartLimitExceeded",
         strformat("restart.limit ({}) is used up: {}", pass.job.spec.restart.limit, cause));
}

void charge(Pass& pass, bool fatal, const std::string& cause) {
  using protocol::Charge;
  const Charge charge =
      protocol::charge_for(fatal, pass.status.restarts, pass.job.spec.restart.limit);
  if (charge == Charge::fatal)
    return finish(pass, Phase::failed, "FatalExitCode", "fatal exit code: " + cause);
  if (charge == Charge::exhausted) return run_out(pass, cause);
  ++pass.status.restarts;
  restart(pass, cause);
}

}  // namespace

void charge_failure(Pass& pass, const Failure& failure) {
  // The agents may have charged this attempt just before they were lost.
  if (!record_failure(pass.status, failure)) return restart(pass, describe(failure));
  pass.warn("RankFailed", describe(failure));
  charge(pass, is_fatal(pass, failure), describe(failure));
}

void follow_agents(Pass& pass, const protocol::Report& report) {
  const Status& status = pass.status;
  const std::string cause = last_failure(status);
  if (report.outcome == protocol::Outcome::recreate) return restart(pass, cause);

  const bool fatal = !report.failures.empty() && is_fatal(pass, status.failures.back());
  if (!fatal && status.restarts < status.set->restart_limit) {
    // They gave up with restarts to spare: trying again would end the same way.
    return finish(pass, Phase::failed, "AgentFailed", cause);
  }
  // The agents know only the limit that they started with, which may have been raised since.
  charge(pass, fatal, cause);
}

void count_disruption(Pass& pass, const std::string& what_happened) {
  ++pass.status.disruptions;
  pass.warn("Disrupted", what_happened);
  restart(pass, what_happened + "; not charged");
}

void count_unexplained_loss(Pass& pass, const Failure& failure) {
  std::optional<int>& losses = pass.status.set->unexplained_losses;
  losses = was_healthy(pass) ? 0 : losses.value_or(0) + 1;
  if (losses > kFreeLosses) return charge_failure(pass, failure);
  if (failure.reason != "Stopped") blame_node(pass.status, failure.node_name);
  count_disruption(pass, failure.log_tail);
}

void enforce_lowered_limit(Pass& pass) {
  const int restarts = pass.status.restarts;
  if (restarts > pass.job.status.restarts && restarts > pass.job.spec.restart.limit) {
    run_out(pass, last_failure(pass.status));
  }
}

}  // namespace rankwise::job
