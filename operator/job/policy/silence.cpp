// A machine counts as dead only when a peer and the operator agree, or Kubernetes and the operator.
#include <algorithm>

#include "base/strformat.h"
#include "job/policy/bad_nodes.h"
#include "job/policy/losses.h"

namespace rankwise::job {
namespace {

using namespace std::chrono_literals;
using Answer = Contact::Answer;
using Seconds = std::chrono::duration<double>;

constexpr auto kFreshFor = 5s;
/// When a network comes back, its parts do not all answer at the same instant.
constexpr auto kHealing = 500ms;
/// Enough once Kubernetes has given up on the machine too, whatever `silenceSeconds` is.
constexpr auto kSilenceOfLostNode = 15s;
/// For a pod that has not started, whose kubelet or network may be slow at first.
constexpr auto kSilenceOfNewPod = 20s;
/// By default, Kubernetes taints a silent machine after 50 s.
constexpr auto kUntilTainted = 60s;

/// A peer's word that it misses a member.
struct Testimony {
  protocol::Absence absence;
  /// Since when the operator has been able to reach that peer.
  Time reachable_since;
};

std::map<MemberId, Testimony> testimonies(const Pass& pass) {
  std::map<MemberId, Testimony> found;
  for (const Contact& peer : pass.observed.contacts) {
    if (peer.answer != Answer::report || !peer.report->presence ||
        pass.now - peer.asked > kFreshFor)
      continue;
    if (peer.set != pass.status.set->number || !pass.members.contains(peer.member)) continue;
    for (const protocol::Absence& absence : peer.report->presence->absent) {
      // The one that heard from it last decides.
      Testimony& kept =
          found.try_emplace(absence.member, Testimony{absence, peer.since}).first->second;
      kept.absence.silent_seconds = std::min(kept.absence.silent_seconds, absence.silent_seconds);
      kept.absence.unheard_seconds =
          std::min(kept.absence.unheard_seconds, absence.unheard_seconds);
      kept.reachable_since = std::min(kept.reachable_since, peer.since);
    }
  }
  return found;
}

bool is_silent_to_operator(const Pass& pass, const Contact& contact, std::chrono::seconds limit) {
  return contact.answer == Answer::silent && contact.asked >= contact.since &&
         pass.now - contact.last_acknowledged.value_or(Time()) >= limit;
}

/// Otherwise it may be the operator and a few that are cut off from the rest.
bool at_most_half_are_silent(const Pass& pass, const std::map<MemberId, Testimony>& missed) {
  int started = 0, silent = 0;
  for (const auto& [member, pod] : pass.members) {
    if (!pod || !pod->started || pod->exit) continue;
    const Contact* contact = pass.contact(member);
    ++started;
    const bool is_unknown = missed.contains(member) || pass.live_report() == nullptr ||
                            pass.live_report()->presence.value_or(protocol::Presence()).misses_more;
    silent += static_cast<int>(contact != nullptr ? contact->answer == Answer::silent : is_unknown);
  }
  return 2 * silent <= started;
}

bool is_frozen(const Pass& pass, const Contact& contact, const protocol::Absence& absence) {
  // An agent that has never joined may still be in its setup, and not listen yet.
  const bool is_deaf = contact.answer == Answer::mute || contact.answer == Answer::unclear ||
                       (contact.answer == Answer::refused && absence.has_joined);
  return is_deaf && Seconds(absence.unheard_seconds) >= pass.job.spec.peer_timeout &&
         contact.asked - contact.since >= pass.job.spec.peer_timeout / 2;
}

/// With no agent left to ask, a frozen one would hold its GPUs for ever.
bool is_frozen_without_witness(const Pass& pass, const Contact& contact) {
  return contact.answer == Answer::mute && pass.status.set->roster->is_taken &&
         contact.asked - contact.since >= 2 * pass.job.spec.peer_timeout &&
         std::ranges::count(pass.observed.contacts, Answer::report, &Contact::answer) == 0;
}

/// The scheduler may give a replacement to a machine that has just died.
std::map<MemberId, Loss> newcomers_on_dead_machines(Pass& pass) {
  std::map<MemberId, Loss> losses;
  for (const auto& [member, pod] : pass.members) {
    if (!pod || pod->newcomer < 0 || pod->started || pod->is_going() || !pod->scheduled_time)
      continue;
    const Contact* contact = pass.contact(member);
    const bool is_silent = contact != nullptr && contact->answer == Answer::silent &&
                           pass.live_report() != nullptr &&
                           contact->asked - contact->since >= kSilenceOfNewPod;
    if (!is_silent &&
        (pod->is_acknowledged || !pass.has_come(*pod->scheduled_time + kSilenceOfNewPod)))
      continue;
    Loss& loss = losses[member] = loss_of(
        pass, pod.get(), Loss::Cost::free, kSilent,
        strformat("pod {} never started: its machine {} is silent", pod->name, pod->node_name));
    loss.is_unresponsive = true;
  }
  return losses;
}

}  // namespace

void abandon(Pass& pass, const Loss& loss) {
  pass.status.set->abandoned.push_back(loss.failure.pod_name);
  if (loss.failure.reason == kSilent)
    pass.roster()->silent_machines.push_back({loss.failure.node_name, pass.stamp()});
  forget_tainted_machines(pass);
}

void forget_tainted_machines(Pass& pass) {
  std::erase_if(pass.roster()->silent_machines, [&](const SilentMachine& machine) {
    return pass.has_come(machine.time + kUntilTainted);
  });
}

std::vector<std::string> lost_machines(Pass& pass) {
  std::vector<std::string> names = machines_avoided_for(pass.status, kHealthCheck);
  std::ranges::move(machines_avoided_for(pass.status, kNotice), std::back_inserter(names));
  for (const SilentMachine& machine : pass.roster()->silent_machines)
    names.push_back(machine.node_name);
  return names;
}

std::optional<Loss> frozen_first_node(Pass& pass) {
  const Contact* contact = pass.contact(MemberId{0});
  const PodView* pod = pass.pod(0);
  if (pass.roster() != nullptr || contact == nullptr || pod == nullptr) return std::nullopt;
  if (contact->answer == Answer::report) pass.status.set->has_answered = true;
  const std::chrono::seconds patience = pass.job.spec.peer_timeout;
  // A proxy that cannot reach the pod is mute too, but would have been so from the start.
  if (!pass.status.set->has_answered || contact->answer != Answer::mute ||
      !pass.has_come(contact->since + 2 * patience) || contact->asked - contact->since < patience)
    return std::nullopt;
  return loss_of(pass, pod, Loss::Cost::unexplained, kUnreachable,
                 strformat("pod {} on {} stopped answering", pod->name, pod->node_name));
}

std::map<MemberId, Loss> unresponsive_members(Pass& pass) {
  std::map<MemberId, Loss> losses = newcomers_on_dead_machines(pass);
  const std::chrono::seconds silence = pass.job.spec.restart.silence;
  const std::map<MemberId, Testimony> missed = testimonies(pass);
  std::optional<bool> is_minority;
  for (const Contact& contact : pass.observed.contacts) {
    const PodView* pod =
        contact.set == pass.status.set->number ? pass.pod(contact.member) : nullptr;
    if (pod == nullptr || pod->exit || contact.answer == Answer::report) continue;
    const auto lose = [&](Loss::Cost cost, const char* reason, std::string_view what) {
      Loss& loss = losses[contact.member] = loss_of(
          pass, pod, cost, reason, strformat("pod {} on {} {}", pod->name, pod->node_name, what));
      loss.is_unresponsive = true;
      if (contact.last_acknowledged)
        loss.last_heard = std::chrono::floor<std::chrono::seconds>(*contact.last_acknowledged);
    };
    const auto peer = missed.find(contact.member);
    // While its peers hear from it, only the way to it from here is broken.
    const bool is_vouched_for =
        peer == missed.end() && pass.live_report() != nullptr &&
        !pass.live_report()->presence.value_or(protocol::Presence()).misses_more;
    if (pod->node_is_lost && !is_vouched_for &&
        is_silent_to_operator(pass, contact, std::min(silence, kSilenceOfLostNode))) {
      lose(Loss::Cost::free, kNodeLost, "was lost with its machine");
    } else if (peer == missed.end() ? is_frozen_without_witness(pass, contact)
                                    : is_frozen(pass, contact, peer->second.absence)) {
      lose(Loss::Cost::unexplained, kUnreachable, "stopped answering");
    } else if (peer != missed.end() && is_silent_to_operator(pass, contact, silence) &&
               pod->started && Seconds(peer->second.absence.silent_seconds) >= silence &&
               contact.asked >= peer->second.reachable_since + kHealing) {
      if (!is_minority) is_minority = at_most_half_are_silent(pass, missed);
      if (*is_minority) lose(Loss::Cost::free, kSilent, "was lost: its machine fell silent");
    }
  }
  return losses;
}

}  // namespace rankwise::job
