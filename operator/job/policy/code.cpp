// A push changes the roster, so the coordinator switches all members at one attempt's end. Pods
// that cannot be told, or cannot get the bytes, make way for new ones, which mount them.
#include "base/strformat.h"
#include "job/policy/policies.h"

namespace rankwise::job {
namespace {

using protocol::CodePhase;

void use_new_pods(Pass& pass, const std::string& why) {
  end_set(pass, Ending::request);
  if (pass.status.phase == Phase::running) pass.status.phase = Phase::restarting;
  const std::string message = "the pushed code gets new pods, because " + why;
  pass.note("Pushed", message);
  pass.say("Restarting", message + "; not charged");
}

void switch_code(Pass& pass, const protocol::Code& code) {
  const SetRecord& set = *pass.status.set;
  if (set.roster->is_taken) {
    pass.roster()->code = code;
    pass.status.code = {{code.revision, CodePhase::switching}, code.version};
    pass.note("Pushed", strformat("the ranks switch to code {:.12}; not charged", code.version));
  } else if (!set.running_since) {
    use_new_pods(pass, "these have not all started");
  } else if (pass.has_come(*set.running_since + kUntilRosterIsTaken)) {
    use_new_pods(pass, "these are in their setup, or the operator cannot reach them");
  }
}

void follow_coordinator(Pass& pass, CodeStatus& status) {
  const protocol::Report* live = pass.report_of_this_term();
  if (live == nullptr || !live->code || live->code->revision != status.revision) return;
  if (live->code->phase == CodePhase::missing)
    return use_new_pods(pass, "the coordinator's pod was not handed it");
  if (status.phase == CodePhase::settled) return;
  status.phase = live->code->phase;
  if (!status.attempt) status.attempt = live->code->attempt;
  if (status.phase != CodePhase::failed) return status.waits_until.reset();
  if (!status.waits_until) status.waits_until = pass.stamp() + pass.job.spec.push_wait;
}

}  // namespace

void follow_code(Pass& pass) {
  const std::optional<protocol::Code>& wanted = pass.job.spec.code;
  if (!wanted) return pass.status.code.reset();
  if (pass.job.spec.awaits_code() || !pass.job.problems.empty()) return;
  if (pass.roster() != nullptr && pass.roster()->code != wanted) return switch_code(pass, *wanted);
  std::optional<CodeStatus>& status = pass.status.code;
  if (pass.roster() == nullptr || !status) {
    status = {{wanted->revision}, wanted->version};
  } else {
    follow_coordinator(pass, *status);
  }
}

bool code_is_new(const Status& status) {
  return status.code && status.code->phase != CodePhase::settled;
}

}  // namespace rankwise::job
