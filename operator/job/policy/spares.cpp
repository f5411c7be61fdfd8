#include <algorithm>

#include "base/strformat.h"
#include "job/names.h"
#include "job/policy/policies.h"

namespace rankwise::job {
namespace {

constexpr std::chrono::seconds kUntilOutcomeIsKnown{5};

bool is_ready(const Pass& pass, MemberId spare) {
  const protocol::Report* live = pass.live_report();
  return live != nullptr && live->presence &&
         std::ranges::count(live->presence->ready_spares, spare) > 0;
}

/// It will never start: its machine is gone, or it is kept off one that may since have come back.
bool is_stranded(const PodView& pod, const std::vector<std::string>& lost) {
  if (pod.started) return false;
  if (!pod.node_name.empty()) return std::ranges::count(lost, pod.node_name) > 0;
  return pod.avoids_machines && lost.empty() && pod.obstacle &&
         pod.obstacle->reason == kUnschedulable;
}

void drop_lost_spares(Pass& pass, const std::vector<std::string>& lost) {
  RosterRecord& roster = *pass.roster();
  const std::map<MemberId, Loss> unresponsive = unresponsive_members(pass);
  std::erase_if(roster.spares, [&](MemberId spare) {
    const PodView* pod = pass.pod(spare);
    if (pod == nullptr) return std::ranges::count(roster.awaited, spare) == 0;
    if (is_ready(pass, spare)) roster.spare_failures = 0;
    if (unresponsive.contains(spare)) {
      pass.warn("SpareLost", unresponsive.at(spare).failure.log_tail);
      abandon(pass, unresponsive.at(spare));
      return true;
    }
    if (pod->report() != nullptr && (pod->report()->outcome == protocol::Outcome::completed ||
                                     pod->report()->outcome == protocol::Outcome::failed)) {
      roster.add_spare_after =
          pass.stamp() + kUntilOutcomeIsKnown;  // it has followed the job's end
    } else if (pod->exit && !pod->deletion_time) {
      pass.warn("SpareLost", describe(loss_by_failure(pass, *pod).failure));
      roster.add_spare_after = time_to_retry(pass, ++roster.spare_failures + 1);
    }
    return pod->is_going() || is_stranded(*pod, lost);
  });
}

/// A spare may have become free, or have taken the machine that a replacement was waiting for.
void refill_seats(Pass& pass, const std::vector<std::string>& lost) {
  for (const protocol::Seat seat : std::vector(pass.roster()->replaced)) {
    const PodView* pod = pass.pod(seat.member);
    if (seat.member == pass.roster()->coordinator ||
        (pod != nullptr && (pod->started || pod->is_going())))
      continue;
    if (pod == nullptr && std::ranges::count(pass.roster()->awaited, seat.member) == 0) continue;
    const std::optional<MemberId> spare = choose_spare(pass);
    const bool is_placed = pod != nullptr && !pod->node_name.empty();
    if ((spare && !is_placed) || (pod != nullptr && is_stranded(*pod, lost)))
      fill_seat(pass, seat.node_rank, spare);
  }
}

}  // namespace

std::optional<MemberId> choose_spare(const Pass& pass) {
  std::optional<MemberId> best;
  for (const MemberId spare : pass.status.set->roster->spares) {
    const PodView* pod = pass.pod(spare);
    const Contact* contact = pass.contact(spare);
    if (pod == nullptr || !pod->started || pod->is_going() || pod->node_is_lost) continue;
    if (contact != nullptr && contact->answer == Contact::Answer::silent) continue;
    if (is_ready(pass, spare)) return spare;
    best = best.value_or(spare);
  }
  return best;
}

void fill_seat(Pass& pass, int node_rank, std::optional<MemberId> spare) {
  RosterRecord& roster = *pass.roster();
  std::erase(roster.awaited, roster.member_at(node_rank));
  const MemberId member = spare ? *spare : roster.add_newcomer();
  std::erase(roster.spares, member);
  roster.seat(node_rank, member);
  roster.first_attempt = std::max(roster.first_attempt, pass.status.attempt + 1);
  const std::string name = pod_name(pass.job, *pass.status.set, member);
  for (MemberLoss& loss : pass.status.losses) {
    if (loss.node_rank == node_rank && !loss.seconds && loss.time >= roster.waiting_since)
      loss.replacement = name;
  }
  pass.note("Replacing", strformat("node rank {} goes to {} pod {}", node_rank,
                                   spare ? "the spare" : "the new", name));
}

void keep_spares(Pass& pass) {
  RosterRecord* roster = pass.roster();
  if (roster == nullptr || (pass.job.spec.spares == 0 && roster->spares.empty() &&
                            roster->replaced.empty() && !pass.status.set->kueue))
    return;
  // The pods of a job that has its outcome are exiting.
  if (pass.report_with(protocol::Outcome::completed) != nullptr ||
      pass.report_with(protocol::Outcome::failed) != nullptr)
    return;
  drop_lost_spares(pass, lost_machines(pass));
  refill_seats(pass, lost_machines(pass));

  const SetRecord& set = *pass.status.set;
  const int wanted = set.kueue ? set.queued_spares : pass.job.spec.spares;
  while (std::ssize(roster->spares) > wanted) {
    std::erase(roster->awaited, roster->spares.back());
    roster->spares.pop_back();
  }
  pass.select_set();
  const auto is_placed = [](const PodPointer& pod) { return pod && !pod->node_name.empty(); };
  if (std::ssize(roster->spares) == wanted || !pass.job.problems.empty()) return;
  if (!set.kueue && !std::ranges::all_of(pass.pods, is_placed)) return;
  if (roster->add_spare_after && !pass.has_come(*roster->add_spare_after)) return;
  while (std::ssize(roster->spares) < wanted) roster->spares.push_back(roster->add_newcomer());
  pass.select_set();
}

}  // namespace rankwise::job
