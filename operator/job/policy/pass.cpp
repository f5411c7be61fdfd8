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
  members.clear();
  reports.clear();
  if (!status.set) return;
  const SetRecord& set = *status.set;
  for (int rank = 0; rank < set.size(); ++rank) members[set.member_at(rank)];
  for (std::size_t i = 0; set.roster && i < set.roster->spares.size(); ++i)
    members[set.roster->spares[i]];
  for (const PodPointer& pod : observed.pods) {
    const auto slot = pod->set == set.number ? members.find(pod->member()) : members.end();
    // A copy of a pod, as `kubectl debug` makes, never takes its place.
    if (slot != members.end() && (!slot->second || pod->name == pod_name(job, set, pod->member())))
      slot->second = pod;
  }
  for (int rank = 0; rank < set.size(); ++rank) {
    const PodPointer& pod = pods.emplace_back(members[set.member_at(rank)]);
    if (pod && pod->report() != nullptr) reports.push_back(pod->report());
  }
  for (const SetReport& heard : observed.reports) {
    const bool is_spare = set.roster && std::ranges::count(set.roster->spares, heard.member) > 0;
    if (heard.set == set.number && !is_spare && (!heard.member || members.contains(*heard.member)))
      reports.push_back(&heard.report);
  }
  for (const Contact& heard : observed.contacts) {
    if (heard.set == set.number && heard.report && members.contains(heard.member))
      reports.push_back(heard.report.get());
  }
}

const PodView* Pass::pod(MemberId member) const {
  const auto found = members.find(member);
  return found == members.end() ? nullptr : found->second.get();
}

const Contact* Pass::contact(MemberId member) const {
  const auto found = std::ranges::lower_bound(observed.contacts, member, {}, &Contact::member);
  const bool is_its = found != observed.contacts.end() && found->member == member &&
                      found->set == status.set->number;
  return is_its ? &*found : nullptr;
}

const protocol::Report* Pass::live_report() const {
  const Contact* last = contact(status.set->roster ? status.set->roster->coordinator : MemberId{0});
  return last != nullptr && last->answer == Contact::Answer::report ? last->report.get() : nullptr;
}

const protocol::Report* Pass::report_of_this_term() const {
  const protocol::Report* live = live_report();
  const std::optional<SetRecord>& stored = job.status.set;
  const bool is_unchanged =
      stored && stored->roster && status.set->roster &&
      static_cast<const protocol::Roster&>(*status.set->roster) == *stored->roster;
  return is_unchanged && live != nullptr && live->presence &&
                 live->presence->term == stored->roster->term
             ? live
             : nullptr;
}

const Elasticity* Pass::elastic() const {
  const std::optional<Elasticity>& asked = job.spec.elastic;
  const bool holds = asked && !asked->sizes.empty() && set_is_active() && status.set->roster &&
                     status.set->roster->nodes;
  return holds ? &*asked : nullptr;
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
