#include "job/policy/pass.h"

#include <algorithm>
#include <utility>

#include "job/names.h"

namespace rankwise::job {

Pass::Pass(const Job& job, const Observed& observed, Time now, const Timing& timing)
    : job(job),
      observed(observed),
      now(now),
      timing(timing),
      status(job.status),
      reason(job.status.reason()) {
  select_set();
}

void Pass::select_set() {
  pods.clear();
  reports.clear();
  if (!status.set) return;
  const SetRecord& set = *status.set;
  pods.resize(std::max(set.nodes, 0));
  for (const PodPointer& pod : observed.pods) {
    if (pod->set != set.number || pod->node_rank < 0 || pod->node_rank >= set.nodes) continue;
    // A copy of a pod, as `kubectl debug` makes, never takes its place.
    PodPointer& slot = pods[pod->node_rank];
    if (!slot || pod->name == pod_name(job, set.number, pod->node_rank)) slot = pod;
  }
  for (const PodPointer& pod : pods) {
    if (pod && pod->report() != nullptr) reports.push_back(pod->report());
  }
  for (const SetReport& heard : observed.reports) {
    if (heard.set == set.number) reports.push_back(&heard.report);
  }
}

const PodView* Pass::pod(int node_rank) const {
  return node_rank >= 0 && std::cmp_less(node_rank, pods.size()) ? pods[node_rank].get() : nullptr;
}

const protocol::Report* Pass::report_with(protocol::Outcome outcome) const {
  const auto found = std::ranges::find(reports, outcome, &protocol::Report::outcome);
  return found == reports.end() ? nullptr : *found;
}

const Creation* Pass::creation() const {
  const std::optional<Creation>& last = observed.creation;
  return last && status.set && last->set == status.set->number ? &*last : nullptr;
}

bool Pass::has_come(Time time) {
  if (time <= now) return true;
  look_again = std::min(look_again.value_or(time), time);
  return false;
}

void Pass::say(std::string new_reason, std::string message) {
  reason = std::move(new_reason);
  status.message = std::move(message);
}

void Pass::note(std::string event_reason, std::string message) {
  events.push_back({false, std::move(event_reason), std::move(message)});
}

void Pass::warn(std::string event_reason, std::string message) {
  events.push_back({true, std::move(event_reason), std::move(message)});
}

}  // namespace rankwise::job
