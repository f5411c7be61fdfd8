#include "base/strformat.h"
#include "job/policy/policies.h"

namespace rankwise::job {
namespace {

void suspend(Pass& pass) {
  if (pass.status.phase != Phase::suspended) pass.note("Suspended", "the job gives up its pods");
  end_set(pass, Ending::request);
  pass.status.phase = Phase::suspended;
  pass.status.start_time.reset();
  // The check or the machines may be mended meanwhile.
  pass.status.avoided_nodes.clear();
  pass.status.failed_checks.clear();
  pass.status.has_passed_check = false;
  // Kueue resumes the kinds of job that it knows, so its users expect that here.
  pass.say("Suspended",
           pass.job.kueue_queue.empty()
               ? "suspended"
               : "suspended, and nothing will resume it: Kueue queues this job's pods, "
                 "so set spec.suspend to false");
}

void resume(Pass& pass) {
  pass.note("Resumed", "the job is no longer suspended");
  pass.status.phase = Phase::pending;
  pass.say("Starting", "waiting for the pods to start");
}

/// Hours of training are not thrown away for a mistake that the next edit can undo.
void refuse_spec(Pass& pass) {
  const auto& [field, problem] = pass.job.problems.front();
  const std::string message = strformat("{}: {}", field, problem);
  if (!pass.status.set) return finish(pass, Phase::failed, "InvalidSpec", message);
  if (pass.set_is(SetState::creating)) end_set(pass, Ending::request);
  if (pass.reason != "InvalidSpec") pass.warn("InvalidSpec", message);
  pass.say("InvalidSpec", message);
}

/// The hash also catches a suspend, an edit and a resume that went by unseen.
void replace_outdated_set(Pass& pass) {
  const int nodes = pass.status.set->size();
  const std::string change = nodes == pass.job.spec.nodes ? "the spec changed"
                                                          : strformat("nodes changed from {} to {}",
                                                                      nodes, pass.job.spec.nodes);
  end_set(pass, Ending::request);
  if (pass.status.phase == Phase::running) pass.status.phase = Phase::restarting;
  pass.note("SpecChanged", change);
  pass.say("Restarting", change + "; not charged");
}

/// An elastic job changes its size through its roster, if its agents take one.
bool needs_new_set_to_resize(Pass& pass) {
  const SetRecord& set = *pass.status.set;
  if (pass.elastic() == nullptr || set.roster->is_taken ||
      set.roster->first_aim == pass.job.spec.nodes)
    return false;
  return set.running_since ? pass.has_come(*set.running_since + kUntilRosterIsTaken) : !set.kueue;
}

}  // namespace

void follow_spec(Pass& pass) {
  if (pass.job.spec.suspend) return suspend(pass);
  if (pass.status.phase == Phase::suspended) resume(pass);
  if (!pass.job.problems.empty()) return refuse_spec(pass);
  if (pass.set_is_active() &&
      (pass.status.set->spec_hash != pass.job.spec.hash_for(*pass.status.set) ||
       needs_new_set_to_resize(pass))) {
    replace_outdated_set(pass);
  }
}

}  // namespace rankwise::job
