#include <algorithm>

#include "base/strformat.h"
#include "job/names.h"
#include "job/policy/bad_nodes.h"
#include "job/policy/policies.h"

namespace rankwise::job {
namespace {

bool could_take_over(const Pass& pass, MemberId spare) {
  const PodView* pod = pass.pod(spare);
  const Contact* contact = pass.contact(spare);
  return is_sound(pass, spare) && !pod->node_is_lost && is_wanted(pass, spare) &&
         (contact == nullptr || contact->answer != Contact::Answer::silent);
}

}  // namespace

bool is_wanted(const Pass& pass, MemberId member) {
  const Increment* increment = pass.status.set->roster->increment_of(member);
  return (increment == nullptr || increment->size > 0) &&
         avoided_node_of(pass.status, pass.pod(member)) == nullptr;
}

bool is_ready(const Pass& pass, MemberId spare) {
  const RosterRecord& roster = *pass.status.set->roster;
  // The last word of a coordinator that has just been lost still holds.
  const Contact* coordinator = pass.contact(roster.coordinator);
  const bool is_listed = coordinator != nullptr && coordinator->report &&
                         coordinator->report->presence &&
                         std::ranges::count(coordinator->report->presence->ready_spares, spare) > 0;
  return (is_listed || std::ranges::count(roster.former, spare) > 0) &&
         could_take_over(pass, spare);
}

std::vector<MemberId> ready_spares(const Pass& pass) {
  const RosterRecord& roster = *pass.status.set->roster;
  std::vector<MemberId> ready = roster.spares;
  std::erase_if(
      ready, [&](MemberId spare) { return roster.destined_rank(spare) || !is_ready(pass, spare); });
  return ready;
}

std::optional<MemberId> choose_spare(const Pass& pass, int node_rank) {
  const RosterRecord& roster = *pass.status.set->roster;
  std::optional<MemberId> best;
  for (const MemberId spare : roster.spares) {
    const std::optional<int> destined = roster.destined_rank(spare);
    if (destined.value_or(node_rank) != node_rank) continue;
    if (is_ready(pass, spare)) return spare;
    if (could_take_over(pass, spare) && pass.pod(spare)->started) best = best.value_or(spare);
  }
  return best;
}

void fill_seat(Pass& pass, int node_rank, std::optional<MemberId> spare) {
  RosterRecord& roster = *pass.roster();
  const bool is_new_seat = node_rank >= pass.status.set->size();
  if (!is_new_seat) std::erase(roster.awaited, roster.member_at(node_rank));
  const MemberId member = spare ? *spare : roster.add_newcomer();
  if (spare && is_ready(pass, *spare)) roster.spare_failures = 0;
  std::erase(roster.spares, member);
  std::erase(roster.former, member);
  std::erase(roster.successors, protocol::Seat{node_rank, member});
  roster.seat(node_rank, member);
  roster.first_attempt = std::max(roster.first_attempt, pass.status.attempt + 1);
  if (is_new_seat) return;
  const std::string name = pod_name(pass.job, *pass.status.set, member);
  for (MemberLoss& loss : pass.status.losses) {
    if (loss.node_rank == node_rank && !loss.seconds && loss.time >= roster.waiting_since)
      loss.replacement = name;
  }
  pass.note("Replacing", strformat("node rank {} goes to {} pod {}", node_rank,
                                   spare ? "the spare" : "the new", name));
}

void vacate_seat(Pass& pass, int node_rank) {
  RosterRecord& roster = *pass.roster();
  const MemberId member = roster.member_at(node_rank);
  const PodView* pod = pass.pod(member);
  if (pod == nullptr) return void(std::erase(roster.awaited, member));
  roster.spares.push_back(member);
  if (pass.elastic() == nullptr)
    roster.successors.push_back({node_rank, member});  // it can hold no other
  if (!pod->started) return;
  roster.former.push_back(member);
  roster.vacated_time = pass.stamp();
}

}  // namespace rankwise::job
