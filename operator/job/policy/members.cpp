// With a roster that the agents have taken, a lost pod is retired and its place filled, and the
// others stay. The next roster is part of the status, so it is stored before anyone hears of it.
#include <algorithm>
#include <cmath>

#include "base/strformat.h"
#include "base/text.h"
#include "job/names.h"
#include "job/policy/policies.h"

namespace rankwise::job {
namespace {

using protocol::Outcome;

constexpr std::size_t kLossesKept = 16;

/// Its ranks may be saving until then, and the next attempt should find that save.
bool has_left(Pass& pass, const PodView& pod) {
  const Contact* contact = pass.contact(pod.member());
  const bool has_answered = contact != nullptr && contact->answer == Contact::Answer::report;
  if (pod.exit || (!pod.started && !has_answered)) return true;
  if (has_answered && contact->report->presence && contact->report->presence->has_left) return true;
  if (contact != nullptr && contact->answer == Contact::Answer::refused) return true;
  return pod.deletion_time && pass.has_come(*pod.deletion_time);
}

std::optional<Loss> loss_known_to_kubernetes(Pass& pass, MemberId member) {
  const PodView* pod = pass.pod(member);
  if (pod == nullptr) {
    const bool is_awaited = std::ranges::count(pass.roster()->awaited, member) > 0;
    return is_awaited ? std::nullopt : std::optional(loss_by_deletion(pass, member));
  }
  if (!pod->is_going() || !has_left(pass, *pod)) return std::nullopt;
  if (pod->is_unhealthy()) return loss_by_check(pass, *pod);
  if (pod->disruption) return loss_by_disruption(pass, *pod);
  if (pod->deletion_time) return loss_by_deletion(pass, member);
  if (is_to_blame(*pod)) return loss_by_failure(pass, *pod);
  if (pod->report() != nullptr && pod->report()->outcome == Outcome::stopped)
    return loss_by_stop(pass, pod);
  return loss_of(pass, pod, Loss::Cost::unexplained, kUnreachable,
                 strformat("pod {} on {} gave up", pod->name, pod->node_name));
}

/// Pays for the loss. False if the set has ended instead.
bool retire(Pass& pass, int node_rank, Loss loss) {
  Status& status = pass.status;
  SetRecord& set = *status.set;
  RosterRecord& roster = *set.roster;
  // Pods that fail together fail one attempt. A replacement that fails before it starts fails the
  // next.
  if (const PodView* pod = pass.pod(node_rank); pod != nullptr && (pod->exit || !pod->started)) {
    const int told =
        std::max(pod->first_attempt, pod->report() != nullptr ? pod->report()->attempt : 0);
    loss.failure.attempt =
        std::clamp(told, set.first_attempt, std::max(status.attempt, roster.first_attempt));
    status.attempt = std::max(status.attempt, loss.failure.attempt);
  }
  const bool is_first_of_attempt = loss.failure.attempt > roster.last_lost_attempt;
  if (!is_first_of_attempt && loss.cost == Loss::Cost::unexplained) loss.cost = Loss::Cost::free;

  const int restarts = status.restarts;
  const std::optional<std::string> cause = pay_for(pass, loss);
  if (!cause) return false;
  if (status.restarts > set.restart_limit) {
    restart_in_new_set(pass, *cause);  // these agents would not honour a limit that was raised
    return false;
  }
  roster.operator_charges += status.restarts - restarts;
  if (is_first_of_attempt) {
    if (was_healthy(pass)) {
      set.setbacks = 0;
      set.unexplained_losses.reset();
    }
    if (loss.cost != Loss::Cost::free) roster.create_after = time_to_retry(pass, ++set.setbacks);
    roster.last_lost_attempt = loss.failure.attempt;
  }
  record_loss(pass, node_rank, loss, *cause);
  return true;
}

/// Kueue stops all pods of a group. An elastic job can do without an increment.
bool ends_the_set(const PodPointer& pod) {
  return pod && pod->is_stopped_by_queue && (pod->increment < 0 || is_deactivated(*pod));
}

bool has_sound_pod(const Pass& pass) {
  const SetRecord& set = *pass.status.set;
  for (int rank = 0; rank < set.size(); ++rank) {
    if (is_sound(pass, set.member_at(rank))) return true;
  }
  const std::optional<MemberId> spare = choose_spare(pass, 0);
  return spare && is_sound(pass, *spare);
}

/// One that has given up its node rank first ends the attempt, so that no rank is killed.
bool has_done_coordinating(const Pass& pass, const RosterRecord& roster) {
  if (std::ranges::count(roster.spares, roster.coordinator) == 0)
    return !pass.members.contains(roster.coordinator);
  const protocol::Report* live = pass.report_of_this_term();
  return !is_sound(pass, roster.coordinator) || !roster.is_taken ||
         (live != nullptr && !live->presence->has_ranks);
}

/// From its own last report, or if its machine has died, from what others last heard.
std::string last_output_of(const Pass& pass, MemberId member) {
  if (const PodView* pod = pass.pod(member); pod != nullptr && !pod->last_output().empty())
    return pod->last_output();
  for (const SetReport& heard : pass.observed.reports) {
    if (heard.set == pass.status.set->number && heard.member == member)
      return heard.report.last_output;
  }
  for (const protocol::Report* report : pass.reports) {
    for (std::size_t i = 0; report->presence && i < report->presence->absent.size(); ++i) {
      const protocol::Absence& absence = report->presence->absent[i];
      if (absence.member == member && !absence.last_output.empty()) return absence.last_output;
    }
  }
  const Contact* contact = pass.contact(member);
  return contact != nullptr && contact->report ? contact->report->last_output : "";
}

void note_resumption(Pass& pass, std::optional<double> pause_seconds) {
  const Timestamp since = *std::exchange(pass.roster()->waiting_since, std::nullopt);
  const double seconds = std::round(pause_seconds.value_or(0) * 100) / 100;
  for (MemberLoss& loss : pass.status.losses) {
    if (loss.seconds || loss.time < since) continue;
    loss.seconds = seconds;
    if (loss.replacement.empty()) continue;
    pass.note(
        "Replaced",
        strformat("pod {} has taken the place of pod {}{}, which cost {:g} s", loss.replacement,
                  loss.pod_name, loss.node_name.empty() ? "" : " on " + loss.node_name, seconds));
  }
}

}  // namespace

void record_loss(Pass& pass, int node_rank, const Loss& loss, const std::string& cause) {
  Status& status = pass.status;
  RosterRecord& roster = *pass.roster();
  roster.last_loss_time = pass.stamp();
  roster.waiting_since = roster.waiting_since.value_or(pass.stamp());
  if (status.progress)
    status.set->step_before = std::max(status.set->step_before, status.progress->step);
  status.losses.push_back({loss.failure.pod_name, loss.failure.node_name, node_rank,
                           loss.failure.reason, pass.stamp()});
  status.losses.back().attempt = loss.failure.attempt;
  status.losses.back().log_tail = harmless_tail(
      last_output_of(pass, status.set->member_at(node_rank)), protocol::kMaxLastWordsBytes);
  if (status.losses.size() > kLossesKept) status.losses.erase(status.losses.begin());
  status.phase = Phase::restarting;
  pass.say("Restarting", cause);
}

// A replacement may be training a moment before its kubelet says that it has started.
bool is_sound(const Pass& pass, MemberId member) {
  const PodView* pod = pass.pod(member);
  return pod != nullptr && (pod->started || (pod->newcomer >= 0 && !pod->ip.empty())) &&
         !pod->is_going() && !pass.unresponsive.contains(member);
}

void choose_coordinator(Pass& pass) {
  RosterRecord* roster = pass.roster();
  if (roster == nullptr || !has_done_coordinating(pass, *roster)) return;
  const auto doubt = [&](const PodPointer& pod) {
    if (!pod || !is_sound(pass, pod->member())) return 4;
    if (!pod->started) return 3;
    const Contact* contact = pass.contact(pod->member());
    if (contact != nullptr && contact->answer != Contact::Answer::report) return 2;
    return static_cast<int>(!is_wanted(pass, pod->member()));
  };
  roster->coordinator = pass.status.set->member_at(
      static_cast<int>(std::ranges::min_element(pass.pods, {}, doubt) - pass.pods.begin()));
}

void follow_roster(Pass& pass) {
  if (!pass.status.set) return;
  std::erase_if(pass.status.set->abandoned, [&](const std::string& name) {
    return std::ranges::find(pass.observed.pods, name, &PodView::name) == pass.observed.pods.end();
  });
  RosterRecord* roster = pass.roster();
  if (roster == nullptr) return;
  std::erase_if(roster->awaited, [&](MemberId member) { return pass.pod(member) != nullptr; });
  forget_tainted_machines(pass);
  pass.unresponsive = unresponsive_members(pass);
  const protocol::Report* live = pass.live_report();
  if (live == nullptr || !live->presence) return;
  roster->is_taken = true;
  if (live->outcome == Outcome::running && live->presence->term == roster->term &&
      roster->waiting_since) {
    note_resumption(pass, live->presence->pause_seconds);
  } else if (live->outcome == Outcome::waiting && !roster->waiting_since &&
             std::ranges::any_of(live->presence->absent, &protocol::Absence::has_joined)) {
    roster->waiting_since = pass.stamp();
  }
}

bool replace_lost_members(Pass& pass) {
  if (pass.roster() == nullptr || !pass.roster()->is_taken) return false;
  if (std::ranges::any_of(pass.pods, ends_the_set) ||
      std::ranges::any_of(pass.reports, &protocol::Report::never_joined))
    return false;

  std::map<int, Loss> losses;
  for (int rank = 0; rank < pass.status.set->size(); ++rank) {
    const MemberId member = pass.status.set->member_at(rank);
    if (pass.unresponsive.contains(member)) {
      losses[rank] = pass.unresponsive.at(member);
      abandon(pass, losses[rank]);
    } else if (std::optional<Loss> loss = loss_known_to_kubernetes(pass, member)) {
      losses[rank] = std::move(*loss);
    }
  }
  const auto is_going = [](const PodPointer& pod) { return pod && pod->is_going(); };
  if (losses.empty() && std::ranges::none_of(pass.pods, is_going)) return true;
  if (!has_sound_pod(pass)) {
    const auto silent = std::ranges::find_if(
        losses, [](const auto& entry) { return entry.second.is_unresponsive; });
    if (silent == losses.end()) return false;
    pass.status.set->exiting_since = silent->second.last_heard;
    lose_set(pass, silent->second);
    return true;
  }

  pass.status.set->exiting_since.reset();
  std::set<int> lost;
  for (auto& [rank, loss] : losses) {
    if (!retire(pass, rank, std::move(loss))) return true;
    lost.insert(rank);
    if (pass.elastic() == nullptr) fill_seat(pass, rank, choose_spare(pass, rank));
  }
  if (pass.elastic() != nullptr && !lost.empty()) shrink_to_fit(pass, lost);
  pass.select_set();
  return true;
}

void bound_the_wait(Pass& pass) {
  const RosterRecord* roster = pass.roster();
  const std::chrono::seconds timeout = pass.job.spec.restart.replace_timeout;
  // No replacement can come while no operator runs.
  if (roster == nullptr || !roster->waiting_since ||
      !pass.has_come(std::max<Time>(*roster->waiting_since, pass.observed.watched_since) + timeout))
    return;
  const std::string what =
      strformat("the members were not complete again within restart.replaceTimeoutSeconds ({})",
                timeout.count());
  pass.warn("ReplaceTimeout", strformat("{}: {}", what, pass.status.message));
  for (MemberLoss& loss : pass.status.losses) {
    if (!loss.seconds) loss.replacement.clear();
  }
  // A member that was retired has been counted already.
  if (roster->last_loss_time >= roster->waiting_since) return restart_in_new_set(pass, what);
  lose_set(pass, loss_of(pass, nullptr, Loss::Cost::unexplained, kUnreachable, what));
}

void begin_term_if_changed(Pass& pass) {
  const std::optional<SetRecord>& stored = pass.job.status.set;
  RosterRecord* roster = pass.roster();
  if (roster == nullptr || !stored || !stored->roster || stored->number != pass.status.set->number)
    return;
  if (static_cast<const protocol::Roster&>(*roster) == *stored->roster) return;
  ++roster->term;
  roster->restarts = pass.status.restarts;
}

}  // namespace rankwise::job
