#include <algorithm>

#include "base/strformat.h"
#include "job/names.h"
#include "job/policy/policies.h"

namespace rankwise::job {
namespace {

void set_condition(Pass& pass, Condition wanted) {
  std::vector<Condition>& conditions = pass.status.conditions;
  const auto present = std::ranges::find(conditions, wanted.type, &Condition::type);
  const bool is_new = present == conditions.end();
  wanted.since = is_new || present->holds != wanted.holds ? pass.stamp() : present->since;
  if (is_new) {
    conditions.push_back(std::move(wanted));
  } else {
    *present = std::move(wanted);
  }
}

}  // namespace

void update_conditions(Pass& pass) {
  Status& status = pass.status;
  status.observed_generation = pass.job.generation;
  status.selector = strformat("{}={}", kJobLabel, pass.job.name);
  if (pass.job.status.is_finished()) return;

  const bool suspended = status.phase == Phase::suspended;
  set_condition(pass, {"Running", status.phase == Phase::running, pass.reason, status.message});
  set_condition(pass, {"Suspended", suspended, suspended ? "Suspended" : "NotSuspended"});
  if (status.is_finished()) {
    const char* type = status.phase == Phase::succeeded ? "Complete" : "Failed";
    set_condition(pass, {type, true, pass.reason, status.message});
  }
}

}  // namespace rankwise::job
