#include <algorithm>

#include "base/seconds.h"
#include "base/strformat.h"
#include "job/policy/bad_nodes.h"
#include "job/policy/policies.h"

namespace rankwise::job {
namespace {

/// A pod that takes this long to start, or to join the others, is named.
constexpr std::chrono::seconds kUsualWait{15};

void wait_for(Pass& pass, const std::string& reason, std::string message) {
  if (pass.reason != reason) {
    reason == kGated || reason == kInitializing ? pass.note(reason, message)
                                                : pass.warn(reason, message);
  } else if (reason == kImagePull) {
    return;  // the kubelet alternates between two texts for one fault
  }
  pass.say(reason, std::move(message));
}

void describe_obstacle(Pass& pass, const PodView& pod) {
  const auto& [reason, message] = *pod.obstacle;
  if (reason != kGated) {
    const std::vector<AvoidedNode>& avoided = pass.status.avoided_nodes;
    const bool may_explain = reason == kUnschedulable && pod.avoided_machines && !avoided.empty();
    return wait_for(
        pass, reason,
        strformat("pod {} {}{}", pod.name, message,
                  may_explain ? strformat(" It avoids {}, which {}", avoided.back().node_name,
                                          describe(avoided.back()))
                              : ""));
  }
  wait_for(pass, reason,
           pass.status.set->kueue
               ? strformat("waiting for Kueue to admit it from queue {}", pass.job.kueue_queue)
               : strformat("waiting for the scheduling gate {}", message));
}

void describe_wait(Pass& pass) {
  if (pass.set_is(SetState::creating) ||
      (pass.roster() != nullptr && !pass.roster()->awaited.empty() && pass.status.set->kueue) ||
      pass.status.set->running_since) {
    const Creation* creation = pass.creation();
    if (creation != nullptr && !creation->refusal.empty()) {
      return wait_for(pass, "Refused", creation->refusal);
    }
    if (creation == nullptr && pass.reason == "Refused") return;  // until the next try says more
  }
  for (const PodPointer& pod : pass.pods) {
    if (pod && pod->obstacle && pod->obstacle->reason != kInitializing)
      return describe_obstacle(pass, *pod);
  }
  const std::string& gang = pass.status.set->gang;
  const auto unscheduled = [](const PodPointer& pod) { return !pod || pod->node_name.empty(); };
  if (!gang.empty() && std::ranges::any_of(pass.pods, unscheduled)) {
    return wait_for(pass, kGated, strformat("waiting for {} to schedule the pods as a gang", gang));
  }
  for (const PodPointer& pod : pass.pods) {
    if (!pod || pod->started || pod->exit || !pod->scheduled_time) continue;
    if (!pass.has_come(*pod->scheduled_time + kUsualWait)) continue;
    if (pod->obstacle) return describe_obstacle(pass, *pod);
    return wait_for(
        pass, kInitializing,
        strformat("pod {} has not started yet on {}; its Events tell of images and volumes",
                  pod->name, pod->node_name));
  }
  if (pass.reason == "Restarting") return;  // its message has the cause
  if (pass.status.set->running_since)
    return pass.say("Restarting", "waiting for a replacement to start");
  pass.say("Starting", "waiting for the pods to start");
}

const char* preparation(const Pass& pass) {
  return pass.job.spec.health_check.empty() ? "preload" : "pass its health check";
}

void describe_replacement(Pass& pass) {
  pass.status.phase = Phase::restarting;
  const auto has_started = [](const PodPointer& pod) { return pod && pod->started; };
  if (!std::ranges::all_of(pass.pods, has_started)) return describe_wait(pass);
  for (const PodPointer& pod : pass.pods) {
    if (pod->is_going())
      return pass.say("Restarting", strformat("waiting for pod {} to stop", pod->name));
    const Contact* contact = pass.contact(pod->member());
    if (contact == nullptr || contact->answer != Contact::Answer::silent ||
        pass.now < *pass.roster()->waiting_since + pass.job.spec.restart.silence)
      continue;
    return pass.say(
        "Restarting",
        strformat("waiting for pod {} on {}, which is silent, to answer or to be marked not ready",
                  pod->name, pod->node_name));
  }
  const protocol::Report* live = pass.live_report();
  const PodView* absent = live != nullptr ? pass.pod(live->lost_node.value_or(-1)) : nullptr;
  const std::string who = absent != nullptr
                              ? strformat("pod {} on {}", absent->name, absent->node_name)
                              : "the coordinator";
  const bool has_cause =
      pass.reason == "Restarting" && !pass.has_come(*pass.roster()->waiting_since + kUsualWait);
  if (has_cause) return;
  pass.say("Restarting",
           strformat("waiting for {} to {}", who,
                     live != nullptr && live->is_preparing ? preparation(pass) : "join"));
}

/// Empty unless something keeps one from starting.
std::string obstacle_to_spares(Pass& pass) {
  const RosterRecord* roster = pass.roster();
  if (roster == nullptr) return "";
  if (const Creation* last = pass.creation();
      last != nullptr && !last->refusal.empty() && !roster->awaited.empty())
    return "a spare is missing: " + last->refusal;
  for (const MemberId spare : roster->spares) {
    const PodView* pod = pass.pod(spare);
    if (pod != nullptr && pod->is_held_by(kUnschedulable))
      return strformat("the spare {} {}", pod->name, pod->obstacle->message);
    if (pod != nullptr && pod->is_held_by(kGated) && pass.status.set->kueue)
      return strformat("waiting for Kueue to admit more from queue {}", pass.job.kueue_queue);
  }
  if (roster->spare_failures > 0 && pass.job.spec.has_late_ranks())
    return "spares keep failing; the Events SpareLost and HealthCheckFailed say how";
  return "";
}

/// What keeps a running job from the pods that it wants. Empty if nothing does.
std::string shortfall(Pass& pass) {
  std::string text;
  const auto add = [&](const std::string& part) {
    text += (text.empty() || part.empty() ? "" : "; ") + part;
  };
  if (pass.elastic() != nullptr && pass.status.set->size() < pass.job.spec.nodes) {
    add(strformat("on {} of {} nodes", pass.status.set->size(), pass.job.spec.nodes));
    if (const auto after = pass.roster()->grow_after;
        after > pass.now && pass.status.spares_ready > 0)
      add("the next growth waits until " + format_timestamp(*after));
  }
  for (const PodPointer& pod : pass.pods) {
    const AvoidedNode* node = avoided_node_of(pass.status, pod.get());
    if (node == nullptr) continue;
    add(strformat("pod {} is to leave {}, which {}", pod->name, pod->node_name, describe(*node)));
    break;
  }
  add(obstacle_to_spares(pass));
  return text;
}

void describe_run(Pass& pass) {
  if (pass.roster() != nullptr && pass.roster()->waiting_since) return describe_replacement(pass);
  Status& status = pass.status;
  const auto latest = std::ranges::max_element(
      pass.reports, {},
      [](const protocol::Report* report) { return std::pair(report->attempt, report->outcome); });
  const protocol::Report none{.outcome = protocol::Outcome::running};
  const protocol::Report* live = pass.live_report();
  const protocol::Report& report = live != nullptr && live->presence ? *live
                                   : latest != pass.reports.end()    ? **latest
                                                                     : none;
  const bool has_failed_here =
      !status.failures.empty() && status.failures.back().attempt >= status.set->first_attempt;
  const std::string failure = has_failed_here ? describe(status.failures.back()) : "";
  status.phase = report.is_backing_off ? Phase::restarting : Phase::running;
  if (report.is_backing_off && status.code && status.code->waits_until) {
    return pass.say("AwaitingPush",
                    strformat("the new code failed, and the job waits for a push until {}: {}",
                              format_timestamp(*status.code->waits_until), failure));
  }
  if (report.is_backing_off) return pass.say("Restarting", failure);

  const PodView* absent = pass.pod(report.lost_node.value_or(-1));
  if (report.is_preparing && absent != nullptr && !pass.job.spec.health_check.empty()) {
    status.phase = has_failed_here ? Phase::restarting : status.phase;
    return pass.say(has_failed_here ? "Restarting" : "Running",
                    strformat("waiting for pod {} on {} to {}", absent->name, absent->node_name,
                              preparation(pass)));
  }
  if (report.outcome == protocol::Outcome::waiting && !report.is_preparing && absent != nullptr &&
      !absent->is_going() && pass.has_come(*status.set->running_since + kUsualWait)) {
    if (!pass.job.spec.setup.empty()) {
      return wait_for(pass, kInitializing,
                      strformat("pod {} on {} has not finished setup.command", absent->name,
                                absent->node_name));
    }
    return wait_for(pass, kUnreachable,
                    strformat("pod {} on {} runs, but has not reached port {} of node 0",
                              absent->name, absent->node_name, pass.job.spec.agent_port));
  }
  if (status.progress && status.progress->stalled_since &&
      report.outcome == protocol::Outcome::running)
    return pass.say("Running", describe_stall(*status.progress));
  const std::string lack = shortfall(pass);
  pass.say("Running",
           lack.empty() && has_failed_here ? "an earlier attempt failed: " + failure : lack);
}

void mark_running(Pass& pass) {
  Status& status = pass.status;
  SetRecord& set = *status.set;
  status.phase = Phase::running;
  set.running_since = pass.stamp();
  if (set.lost_since) {
    const auto lost = static_cast<double>(std::max(pass.stamp() - *set.lost_since, {}).count());
    status.seconds_lost = to_the_millisecond(status.seconds_lost + lost);
    set.seconds_lost_before += lost;
    set.lost_since.reset();
  }
  pass.note("Running", strformat("all {} pods of set {} have started", set.size(), set.number));
}

}  // namespace

void describe_set(Pass& pass) {
  Status& status = pass.status;
  status.nodes = status.world_size = status.ready_nodes = status.spares_ready = 0;
  if (!pass.set_is_active()) return;
  status.world_size = status.set->size() * pass.job.spec.processes_per_node;
  if (pass.roster() != nullptr && pass.live_report() != nullptr) {
    status.spares_ready = static_cast<int>(std::ranges::count_if(
        pass.roster()->spares, [&](MemberId spare) { return is_ready(pass, spare); }));
  }
  int started = 0;
  for (const PodPointer& pod : pass.pods) {
    if (!pod) continue;
    ++status.nodes;
    status.ready_nodes += static_cast<int>(pod->ready);
    started += static_cast<int>(pod->started);
  }
  if (!status.set->running_since && started == status.set->size()) mark_running(pass);

  if (!pass.job.problems.empty()) return;  // the message names the problem
  status.set->running_since ? describe_run(pass) : describe_wait(pass);
}

}  // namespace rankwise::job
