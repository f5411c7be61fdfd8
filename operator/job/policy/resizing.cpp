#include <algorithm>

#include "base/strformat.h"
#include "job/policy/policies.h"

namespace rankwise::job {
namespace {

using namespace std::chrono_literals;

/// A loss this soon after a growth doubles the wait for the next.
constexpr std::chrono::seconds kFlapWindow = 10min;
constexpr int kMostDoublings = 5;

bool has_started(const Pass& pass, int node_rank) {
  const PodView* pod = pass.pod(node_rank);
  return pod != nullptr && pod->started;
}

/// The node ranks outside `open` whose pods have started, or have not. The best to keep come first.
std::vector<int> holders(const Pass& pass, const std::set<int>& open, bool started) {
  std::vector<int> ranks;
  for (int rank = 0; rank < pass.status.set->size(); ++rank) {
    if (!open.contains(rank) && has_started(pass, rank) == started) ranks.push_back(rank);
  }
  std::ranges::sort(ranks, {}, [&](int rank) {
    const MemberId member = pass.status.set->member_at(rank);
    return std::tuple(!is_sound(pass, member), !is_wanted(pass, member), rank);
  });
  return ranks;
}

/// Those that stay, in rank order. The rest become spares.
std::set<int> choose_stayers(Pass& pass, const std::set<int>& open, int size, int ready) {
  std::set<int> stayers;
  for (const bool started : {true, false}) {
    for (const int rank : holders(pass, open, started)) {
      std::ssize(stayers) < (started ? size : size - ready) ? void(stayers.insert(rank))
                                                            : vacate_seat(pass, rank);
    }
  }
  return stayers;
}

void damp_growth(Pass& pass) {
  RosterRecord& roster = *pass.roster();
  if (!roster.growth_time) return;
  const bool is_flap = pass.now < *std::exchange(roster.growth_time, std::nullopt) + kFlapWindow;
  roster.flaps = is_flap ? roster.flaps + 1 : 0;
  if (is_flap)
    roster.grow_after =
        pass.stamp() + pass.elastic()->wait * (1 << std::min(roster.flaps - 1, kMostDoublings));
}

void announce(Pass& pass, int before, int size) {
  const std::string change = strformat("the job {} from {} to {} nodes",
                                       size > before ? "grows" : "shrinks", before, size);
  pass.note("Resized", change);
  if (!pass.status.set->running_since || pass.status.phase == Phase::restarting) return;
  pass.status.phase = Phase::restarting;
  pass.say("Restarting", change + "; not charged");
}

bool has_reached_an_agent(const Pass& pass) {
  return pass.status.set->roster->is_taken ||
         std::ranges::any_of(pass.observed.contacts, [&](const Contact& contact) {
           return contact.set == pass.status.set->number &&
                  contact.answer == Contact::Answer::report;
         });
}

}  // namespace

std::optional<int> feasible_size(const Pass& pass, const std::set<int>& open, int most) {
  const auto at_hand = holders(pass, open, true).size() + ready_spares(pass).size();
  return pass.elastic()->largest_size_within(std::min(most, static_cast<int>(at_hand)));
}

void resize(Pass& pass, const std::set<int>& open, int size) {
  RosterRecord& roster = *pass.roster();
  const int before = pass.status.set->size();
  std::vector<MemberId> ready = ready_spares(pass);
  const std::set<int> stayers = choose_stayers(pass, open, size, static_cast<int>(ready.size()));
  std::vector<MemberId> movers;
  for (auto rank = stayers.lower_bound(size); rank != stayers.end(); ++rank)
    movers.push_back(roster.member_at(*rank));
  std::ranges::reverse(ready);
  const auto take = [](std::vector<MemberId>& from) {
    const MemberId last = from.back();
    from.pop_back();
    return last;
  };
  for (int rank = 0; rank < size; ++rank) {
    if (stayers.contains(rank)) continue;
    if (!movers.empty()) {
      roster.seat(rank, take(movers));
    } else {
      fill_seat(pass, rank, ready.empty() ? choose_spare(pass, rank) : take(ready));
    }
  }
  std::erase_if(roster.replaced,
                [&](const protocol::Seat& seat) { return seat.node_rank >= size; });
  roster.nodes = size;
  if (pass.status.set->running_since)
    roster.first_attempt = std::max(roster.first_attempt, pass.status.attempt + 1);
  roster.waiting_since = roster.waiting_since.value_or(pass.stamp());
  if (size > before) {
    roster.growth_time = pass.stamp();
    roster.grow_after = std::chrono::ceil<std::chrono::seconds>(pass.now) + pass.elastic()->wait;
  }
  if (size != before) announce(pass, before, size);
  pass.select_set();
}

void shrink_to_fit(Pass& pass, const std::set<int>& lost) {
  const int before = pass.status.set->size();
  // The ranks start again in any case, so a growth costs nothing now.
  const int size =
      feasible_size(pass, lost, pass.job.spec.nodes).value_or(pass.elastic()->sizes.front());
  resize(pass, lost, size);
  if (size < before) damp_growth(pass);
}

void start_without_stragglers(Pass& pass) {
  if (pass.elastic() == nullptr || !pass.job.problems.empty() || holders(pass, {}, false).empty() ||
      pass.status.set->exiting_since)
    return;
  SetRecord& set = *pass.status.set;
  const std::optional<int> size = feasible_size(pass, {}, pass.job.spec.nodes);
  std::optional<Timestamp>& since = set.roster->enough_since;
  if (!size) return since.reset();
  if (!set.running_since) {
    since = since.value_or(pass.stamp());
    // Agents that the operator cannot reach would never hear of it, and start once all are there.
    if (!pass.has_come(*since + pass.elastic()->wait) || !has_reached_an_agent(pass)) return;
    set.state = SetState::created;
    set.partial_since.reset();
  }
  since.reset();
  resize(pass, {}, *size);
}

}  // namespace rankwise::job
