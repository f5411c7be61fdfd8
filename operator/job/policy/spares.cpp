// Spares are all the pods that hold no node rank: those that the user asked for, those by which an
// elastic job would grow, those that will relieve a member, and former members.
#include <algorithm>
#include <ranges>

#include "job/policy/policies.h"

namespace rankwise::job {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::seconds kUntilOutcomeIsKnown{5};
/// Each spare that fails its health check costs the job a machine.
constexpr int kFailedChecksInARow = 3;
constexpr std::chrono::seconds kAfterFailedChecks = 1h;

/// It will never start: its machine is gone, or it is kept off one that may since have come back.
bool is_stranded(const PodView& pod, const std::vector<std::string>& lost) {
  if (pod.started) return false;
  const auto is_lost = [&](const std::string& machine) {
    return std::ranges::count(lost, machine) > 0;
  };
  if (!pod.node_name.empty()) return is_lost(pod.node_name);
  return pod.avoided_machines && pod.is_held_by(kUnschedulable) &&
         !std::ranges::all_of(*pod.avoided_machines, is_lost);
}

void drop(RosterRecord& roster, MemberId spare) {
  for (std::vector<MemberId>* list : {&roster.spares, &roster.former, &roster.awaited})
    std::erase(*list, spare);
  std::erase_if(roster.successors,
                [&](const protocol::Seat& seat) { return seat.member == spare; });
}

void delay_next_spare(Pass& pass, const PodView& ended) {
  RosterRecord& roster = *pass.roster();
  const protocol::Outcome outcome =
      ended.report() != nullptr ? ended.report()->outcome : protocol::Outcome::waiting;
  if (outcome == protocol::Outcome::completed || outcome == protocol::Outcome::failed) {
    roster.add_spare_after = pass.stamp() + kUntilOutcomeIsKnown;  // it has followed the job's end
  } else if (!ended.deletion_time) {
    if (!ended.is_unhealthy())
      pass.warn("SpareLost", describe(loss_by_failure(pass, ended).failure));
    roster.add_spare_after = time_to_retry(pass, ++roster.spare_failures + 1);
    if (ended.is_unhealthy() && roster.spare_failures >= kFailedChecksInARow)
      roster.add_spare_after = pass.stamp() + kAfterFailedChecks;
  }
}

bool is_lost(Pass& pass, MemberId spare, const std::vector<std::string>& lost) {
  RosterRecord& roster = *pass.roster();
  const PodView* pod = pass.pod(spare);
  if (pod == nullptr) return std::ranges::count(roster.awaited, spare) == 0;
  if (is_ready(pass, spare)) roster.spare_failures = 0;
  if (pass.unresponsive.contains(spare)) {
    pass.warn("SpareLost", pass.unresponsive.at(spare).failure.log_tail);
    abandon(pass, pass.unresponsive.at(spare));
    return true;
  }
  if (pod->exit) delay_next_spare(pass, *pod);
  return pod->is_going() || is_stranded(*pod, lost);
}

/// They stay until the members have a snapshot of their own.
void release_former_members(Pass& pass) {
  RosterRecord& roster = *pass.roster();
  if (roster.former.empty()) return roster.vacated_time.reset();
  const protocol::Report* live = pass.report_of_this_term();
  if (live == nullptr || live->outcome != protocol::Outcome::running) return;
  if (!live->presence->spares_hold_snapshots ||
      pass.has_come(roster.vacated_time.value_or(Timestamp()) +
                    pass.job.spec.restart.replace_timeout))
    roster.former.clear();
}

/// A spare may have become free, or have taken the machine that a replacement was waiting for.
void refill_seats(Pass& pass, const std::vector<std::string>& lost) {
  for (const protocol::Seat seat : std::vector(pass.roster()->replaced)) {
    const PodView* pod = pass.pod(seat.member);
    if (seat.member == pass.roster()->coordinator ||
        (pod != nullptr && (pod->started || pod->is_going())))
      continue;
    if (pod == nullptr && std::ranges::count(pass.roster()->awaited, seat.member) == 0) continue;
    const std::optional<MemberId> spare = choose_spare(pass, seat.node_rank);
    const bool is_placed = pod != nullptr && !pod->node_name.empty();
    if ((spare && !is_placed) || (pod != nullptr && is_stranded(*pod, lost)))
      fill_seat(pass, seat.node_rank, spare);
  }
}

std::vector<int> ranks_to_relieve(const Pass& pass) {
  const SetRecord& set = *pass.status.set;
  std::vector<int> ranks;
  if (pass.status.avoided_nodes.empty() || set.kueue || !set.roster->is_taken) return ranks;
  for (int rank = 0; rank < set.size(); ++rank) {
    if (!is_wanted(pass, set.member_at(rank)) && !pass.pod(rank)->is_going()) ranks.push_back(rank);
  }
  return ranks;
}

std::vector<int> ranks_without_successor(const Pass& pass) {
  std::vector<int> ranks = ranks_to_relieve(pass);
  for (const protocol::Seat& seat : pass.status.set->roster->successors)
    std::erase(ranks, seat.node_rank);
  return ranks;
}

/// Of those that may take any node rank.
int spares_wanted(const Pass& pass) {
  const SetRecord& set = *pass.status.set;
  const Spec& spec = pass.job.spec;
  if (set.kueue) return queued_pods_without_a_rank(set);
  if (!spec.has_late_ranks()) return 0;
  const int missing = pass.elastic() != nullptr ? std::max(spec.nodes - set.size(), 0) : 0;
  return spec.spares + missing + static_cast<int>(ranks_without_successor(pass).size());
}

/// Returns how many there were that may take any node rank.
int drop_surplus(Pass& pass, int wanted) {
  const std::vector<int> to_relieve = ranks_to_relieve(pass);
  RosterRecord& roster = *pass.roster();
  const auto is_former = [&](MemberId spare) {
    return std::ranges::count(roster.former, spare) > 0;
  };
  std::vector<MemberId> kept;
  for (const MemberId spare : std::vector(roster.spares)) {
    const std::optional<int> destined = roster.destined_rank(spare);
    const bool has_use =
        is_wanted(pass, spare) && (!destined || std::ranges::count(to_relieve, *destined) > 0);
    if (has_use && !destined) kept.push_back(spare);
    if (!has_use && !is_former(spare)) drop(roster, spare);
  }
  // Former members are the first started ones to go, though only once they are released.
  std::ranges::sort(kept, {}, [&](MemberId spare) {
    return std::tuple(pass.pod(spare) == nullptr || !pass.pod(spare)->started, is_former(spare),
                      std::ranges::find(roster.spares, spare) - roster.spares.begin());
  });
  for (const MemberId spare : kept | std::views::drop(wanted)) {
    if (!is_former(spare)) drop(roster, spare);
  }
  return static_cast<int>(kept.size());
}

bool may_add_spares(Pass& pass) {
  const RosterRecord& roster = *pass.roster();
  const auto is_placed = [](const PodPointer& pod) { return pod && !pod->node_name.empty(); };
  if (!pass.job.problems.empty() ||
      (!pass.status.set->kueue && !std::ranges::all_of(pass.pods, is_placed)))
    return false;
  const bool has_recovered =
      roster.spare_failures == 0 && roster.add_spare_after > pass.stamp() + kUntilOutcomeIsKnown;
  return !roster.add_spare_after || has_recovered || pass.has_come(*roster.add_spare_after);
}

}  // namespace

void keep_spares(Pass& pass) {
  RosterRecord* roster = pass.roster();
  if (roster == nullptr ||
      (!pass.job.spec.has_late_ranks() && roster->spares.empty() && roster->replaced.empty() &&
       !pass.status.set->kueue && pass.status.avoided_nodes.empty()))
    return;
  // The pods of a job that has its outcome are exiting.
  if (pass.report_with(protocol::Outcome::completed) != nullptr ||
      pass.report_with(protocol::Outcome::failed) != nullptr)
    return;
  release_former_members(pass);
  const std::vector<std::string> lost = lost_machines(pass);
  for (const MemberId spare : std::vector(roster->spares)) {
    if (is_lost(pass, spare, lost)) drop(*roster, spare);
  }
  refill_seats(pass, lost);
  pass.select_set();
  close_increments(pass);

  const int wanted = spares_wanted(pass);
  int count = drop_surplus(pass, wanted);
  // In other jobs, a pod must know its node rank when it is made.
  const std::vector<int> to_relieve =
      pass.job.spec.has_late_ranks() ? std::vector<int>() : ranks_without_successor(pass);
  if ((count < wanted || !to_relieve.empty()) && may_add_spares(pass)) {
    for (; count < wanted; ++count) roster->spares.push_back(roster->add_newcomer());
    for (const int rank : to_relieve)
      roster->successors.push_back({rank, roster->spares.emplace_back(roster->add_newcomer())});
  }
  fill_increments(pass);
  pass.select_set();
}

}  // namespace rankwise::job
