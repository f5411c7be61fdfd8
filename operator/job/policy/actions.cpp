// Actions follow from the status and the pods alone, so one that fails is simply planned again.
#include <algorithm>

#include "job/policy/policies.h"

namespace rankwise::job {
namespace {

/// Past a deadline a pod is stopped and kept, for its logs, unless its kubelet does not answer.
bool is_being_stopped(Pass& pass, const PodView& pod) {
  const std::optional<Timestamp>& end = pass.status.completion_time;
  return pass.reason == kDeadlineExceeded && end && pod.started && !pod.exit &&
         !pass.has_come(*end + std::chrono::seconds(pod.grace_seconds) + pass.timing.stuck_pod);
}

/// Its ranks then save and stop as for any deletion. A former member stays for its snapshots.
bool is_out_of_time(Pass& pass, const PodView& pod) {
  const RosterRecord* roster = pass.roster();
  return !pod.exit && must_leave(pass, &pod) &&
         (roster == nullptr || std::ranges::count(roster->spares, pod.member()) == 0);
}

/// Kueue deletes a pod that its group has no room for, and a terminating pod still takes room.
std::ptrdiff_t pods_in_group(const Pass& pass, int increment) {
  return std::ranges::count_if(pass.observed.pods, [&](const PodPointer& pod) {
    return pod->set == pass.status.set->number && pod->increment == increment && !pod->terminal &&
           !(pod->deletion_time && pod->node_name.empty());
  });
}

void plan_removals(Pass& pass, Actions& actions) {
  for (const PodPointer& pod : pass.observed.pods) {
    if (is_abandoned(pass, *pod)) {
      if (!pod->is_abandoned) actions.abandon_pods.push_back(pod);
      continue;
    }
    if (pod->deletion_time) continue;
    const bool is_current = pass.pod(pod->member()) == pod.get();
    if (is_current && pass.set_is_active()) {
      if (is_out_of_time(pass, *pod)) actions.delete_pods.push_back(pod);
      continue;
    }
    if (is_current && is_being_stopped(pass, *pod)) {
      if (!pod->told_to_stop) actions.stop_pods.push_back(pod);
    } else if (!is_current || !pass.status.is_finished() || !pod->exit) {
      actions.delete_pods.push_back(pod);
    } else if (!pod->terminal && pod->has_running_sidecar && !pod->told_to_stop) {
      actions.stop_pods.push_back(pod);  // it stays for its logs, and must let go of its GPUs
    }
  }
}

void plan_release(Pass& pass, Actions& actions) {
  if (const RosterRecord* roster = pass.roster()) {
    for (const auto& [number, size, members] : roster->increments) {
      if (size == 0 && members.empty() && pods_in_group(pass, number) == 0)
        actions.release_increments.push_back(number);
    }
  }
  if (!pass.set_is(SetState::ending) || !pods_have_stopped(pass)) return;
  // Deleting a Workload makes Kueue delete its pods, logs and all. It finishes by itself one whose
  // pods have all ended.
  const auto is_terminal = [](const PodPointer& pod) { return pod->terminal; };
  const bool keeps_pods = pass.status.is_finished() && !pass.observed.pods.empty() &&
                          std::ranges::all_of(pass.observed.pods, is_terminal);
  actions.release = Release{pass.status.set->gang, pass.status.set->kueue && !keeps_pods};
  if (keeps_pods || !pass.status.set->roster) return;
  for (const Increment& increment : pass.status.set->roster->increments)
    actions.release_increments.push_back(increment.number);
}

void plan_labels(const Pass& pass, Actions& actions) {
  for (int rank = 0; rank < std::ssize(pass.pods); ++rank) {
    const PodPointer& pod = pass.pods[rank];
    if (pod && (pod->node_rank != rank || pod->is_spare))
      actions.relabel_pods.emplace_back(pod, rank);
  }
  for (const MemberId spare : pass.status.set->roster->spares) {
    const PodPointer& pod = pass.members.at(spare);
    if (pod && !pod->is_spare) actions.relabel_pods.emplace_back(pod, std::nullopt);
  }
}

void plan_members(Pass& pass, Actions& actions) {
  const SetRecord& set = *pass.status.set;
  const RosterRecord& roster = *set.roster;
  plan_labels(pass, actions);
  if (roster.awaited.empty() || !pass.job.problems.empty() || awaits_first_pass(pass) ||
      (roster.create_after && !pass.has_come(*roster.create_after)))
    return;
  // A spare must not take the quota that a replacement needs.
  std::ranges::copy_if(
      roster.awaited, std::back_inserter(actions.create_members),
      [&](MemberId member) { return std::ranges::count(roster.spares, member) == 0; });
  if (actions.create_members.empty()) actions.create_members = roster.awaited;
  actions.lost_machines = lost_machines(pass);
  if (!set.kueue) return;
  std::map<int, std::ptrdiff_t> room{
      {-1,
       set.nodes + set.queued_spares - std::ssize(actions.create_pods) - pods_in_group(pass, -1)}};
  for (const Increment& increment : roster.increments)
    room[increment.number] = increment.size - pods_in_group(pass, increment.number);
  std::erase_if(actions.create_members, [&](MemberId member) {
    const Increment* increment = roster.increment_of(member);
    return room[increment != nullptr ? increment->number : -1]-- <= 0;
  });
}

void plan_set(const Pass& pass, Actions& actions) {
  const SetRecord& set = *pass.status.set;
  actions.apply_service = pass.observed.service_set != set.number;
  if (set.state == SetState::creating && !set.exiting_since) {
    for (int rank = 0; rank < set.nodes; ++rank) {
      if (pass.pod(rank) == nullptr) actions.create_pods.push_back(rank);
    }
  }

  const PodView* master = pass.pod(0);
  if (set.nodes == 1 || !pass.job.spec.has_agent() || master == nullptr || master->ip.empty())
    return;
  if (set.roster && (!set.roster->replaced.empty() || set.size() != set.nodes))
    return;  // the roster tells them
  actions.master_ip = master->ip;
  // A setup may take any time.
  if (set.running_since && pass.job.spec.setup.empty() && !master->knows_all_started &&
      !master->exit) {
    actions.tell_all_started = {pass.pods[0]};
  }
  for (const PodPointer& pod : pass.pods) {
    if (pod && !pod->knows_master && !pod->exit) actions.tell_master.push_back(pod);
  }
}

}  // namespace

Actions plan_actions(Pass& pass) {
  Actions actions;
  plan_removals(pass, actions);
  plan_release(pass, actions);
  if (pass.set_is_active()) plan_set(pass, actions);
  if (pass.roster() != nullptr) plan_members(pass, actions);
  actions.delete_job = has_outlived_ttl(pass);
  return actions;
}

}  // namespace rankwise::job
