// A group that Kueue has admitted cannot grow. An elastic job's first group is its least size, and
// each step to the next size is another, which Kueue may admit or preempt by itself.
#include <algorithm>
#include <ranges>

#include "job/policy/policies.h"

namespace rankwise::job {
namespace {

int queued_pods(const SetRecord& set) {
  int pods = set.nodes + set.queued_spares;
  for (const Increment& increment : set.roster->increments) pods += increment.size;
  return pods;
}

/// A spare that is on its way out leaves room for another.
bool takes_a_place(const Pass& pass, MemberId member) {
  const RosterRecord& roster = *pass.status.set->roster;
  return roster.lists(member, pass.status.set->nodes) &&
         (is_wanted(pass, member) || std::ranges::count(roster.spares, member) == 0);
}

bool is_over(const Pass& pass, const Increment& increment) {
  // Kueue finishes a Workload whose pods have all ended.
  const auto keeps_it_open = [&](MemberId member) { return takes_a_place(pass, member); };
  return std::ranges::none_of(increment.members, keeps_it_open) ||
         std::ranges::any_of(pass.observed.pods, [&](const PodPointer& pod) {
           return pod->set == pass.status.set->number && pod->increment == increment.number &&
                  pod->is_stopped_by_queue;
         });
}

/// One at a time, so that no quota is held for a size that the job cannot reach.
void open_next(Pass& pass) {
  SetRecord& set = *pass.status.set;
  RosterRecord& roster = *set.roster;
  const int reached = queued_pods(set) - set.queued_spares;
  const auto next = std::ranges::upper_bound(pass.elastic()->sizes, reached);
  const auto is_admitted = [](const auto& entry) {
    return entry.second && !entry.second->is_held_by(kGated);
  };
  if (next == pass.elastic()->sizes.end() || !roster.is_taken || !roster.awaited.empty() ||
      !pass.job.problems.empty() || !std::ranges::all_of(pass.members, is_admitted) ||
      (roster.spare_failures > 0 && roster.add_spare_after &&
       !pass.has_come(*roster.add_spare_after)))
    return;
  Increment& increment =
      roster.increments.emplace_back(Increment{roster.next_member, *next - reached});
  while (std::ssize(increment.members) < increment.size)
    roster.spares.push_back(increment.members.emplace_back(roster.add_newcomer()));
}

}  // namespace

int queued_pods_without_a_rank(const SetRecord& set) {
  int room = queued_pods(set);
  for (int rank = 0; rank < set.size(); ++rank) {
    const Increment* increment = set.roster->increment_of(set.member_at(rank));
    room -= static_cast<int>(increment == nullptr || increment->size > 0);
  }
  return std::max(room, 0);
}

void close_increments(Pass& pass) {
  SetRecord& set = *pass.status.set;
  std::vector<Increment>& increments = set.roster->increments;
  for (Increment& increment : increments) {
    std::erase_if(increment.members,
                  [&](MemberId member) { return !pass.members.contains(member); });
    if (is_over(pass, increment)) increment.size = 0;
  }
  for (Increment& last : std::views::reverse(increments)) {
    if (queued_pods(set) - set.queued_spares > pass.job.spec.nodes) last.size = 0;
  }
  std::erase_if(increments, [&](const Increment& increment) {
    return pass.observed.released_increments.contains({set.number, increment.number});
  });
}

void fill_increments(Pass& pass) {
  if (!pass.status.set->kueue || pass.elastic() == nullptr) return;
  pass.select_set();
  RosterRecord& roster = *pass.roster();
  const auto in_first_group = [&](const auto& entry) {
    return roster.increment_of(entry.first) == nullptr && takes_a_place(pass, entry.first);
  };
  auto excess = std::ranges::count_if(pass.members, in_first_group) - pass.status.set->nodes -
                pass.status.set->queued_spares;
  // The latest were never created, and so have no group yet.
  for (auto member = roster.awaited.rbegin(); member != roster.awaited.rend() && excess > 0;
       ++member) {
    const auto with_room = std::ranges::find_if(roster.increments, [&](const Increment& increment) {
      return std::ranges::count_if(increment.members, [&](MemberId one) {
               return takes_a_place(pass, one);
             }) < increment.size;
    });
    if (roster.increment_of(*member) != nullptr || with_room == roster.increments.end()) continue;
    with_room->members.push_back(*member);
    --excess;
  }
  open_next(pass);
}

}  // namespace rankwise::job
