#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "job/policy/loss.h"
#include "job/reconcile.h"

namespace rankwise::job {

/// One run of `reconcile`: its inputs, and the status that the policies edit in turn.
struct Pass {
  Pass(const Job& job, const Observed& observed, Time now, const Timing& timing);

  const Job& job;
  const Observed& observed;
  const Time now;
  const Timing& timing;

  Status status;
  /// Of the Running condition.
  std::string reason;
  std::vector<Event> events;
  std::optional<Time> look_again;

  /// The set's pods by node rank; null where there is none.
  std::vector<PodPointer> pods;
  /// The same, and the spares, by who they are.
  std::map<MemberId, PodPointer> members;
  /// Every report of the set, but for those of retired members.
  std::vector<const protocol::Report*> reports;
  /// Members and spares whose machine or agent does not answer.
  std::map<MemberId, Loss> unresponsive;

  /// Fills the first three for `status.set`.
  void select_set();
  bool set_is(SetState state) const { return status.set && status.set->state == state; }
  bool set_is_active() const { return status.set && status.set->is_active(); }
  /// Null if there is none, whatever the number.
  const PodView* pod(int node_rank) const;
  const PodView* pod(MemberId member) const;
  /// Null unless the set is active and has one.
  RosterRecord* roster() {
    return set_is_active() && status.set->roster ? &*status.set->roster : nullptr;
  }
  /// Null unless the active set may change its size.
  const Elasticity* elastic() const;
  const Contact* contact(MemberId member) const;
  /// Null unless the coordinator gave one when it was last asked.
  const protocol::Report* live_report() const;
  /// The same, if the coordinator has the present roster.
  const protocol::Report* report_of_this_term() const;
  const protocol::Report* report_with(protocol::Outcome outcome) const;
  /// The last try at creating this set, if one is known.
  const Creation* creation() const;

  Timestamp stamp() const { return std::chrono::floor<std::chrono::seconds>(now); }
  /// If `time` has not come, the job is looked at again then.
  bool has_come(Time time);
  void say(std::string new_reason, std::string message);
  void note(std::string event_reason, std::string message);
  void warn(std::string event_reason, std::string message);
};

}  // namespace rankwise::job
