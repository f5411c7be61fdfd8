// The coordinator's word decides if there is one. Otherwise a disruption excuses every exit that
// comes with it, and of the remaining exits the earliest is to blame.
#include <algorithm>

#include "base/strformat.h"
#include "job/names.h"
#include "job/policy/policies.h"

namespace rankwise::job {
namespace {

using namespace std::chrono_literals;
using protocol::Outcome;
using protocol::Report;

/// Kubelets report at their own pace, so the first exit seen may not be the first.
constexpr std::chrono::seconds kWaitForCulprit = 4s;
/// The pods of a finished job are deleted if they still run, and their logs with them.
constexpr std::chrono::seconds kWaitForLastWords = 15s;

/// True once every pod has exited, or `patience` has passed since this was first asked.
bool has_settled(Pass& pass, std::chrono::seconds patience) {
  if (std::ranges::all_of(pass.pods, [](const PodPointer& pod) { return !pod || pod->exit; })) {
    return true;
  }
  std::optional<Timestamp>& since = pass.status.set->exiting_since;
  if (!since) since = pass.stamp();
  return pass.has_come(*since + patience);
}

void complete(Pass& pass) { finish(pass, Phase::succeeded, "Completed", ""); }

bool follow_coordinator(Pass& pass) {
  if (pass.report_with(Outcome::completed) != nullptr) {
    if (has_settled(pass, kWaitForLastWords)) complete(pass);
  } else if (const Report* failed = pass.report_with(Outcome::failed)) {
    if (has_settled(pass, kWaitForLastWords)) follow_agents(pass, *failed);
  } else if (const Report* recreate = pass.report_with(Outcome::recreate)) {
    follow_agents(pass, *recreate);
  } else {
    return false;
  }
  return true;
}

Failure loss_of(const Pass& pass, const PodView* pod, std::string reason, std::string what) {
  return {.attempt = pass.status.attempt,
          .pod_name = pod != nullptr ? pod->name : "",
          .node_name = pod != nullptr ? pod->node_name : "",
          .reason = std::move(reason),
          .log_tail = std::move(what),
          .time = pass.stamp()};
}

/// A new set would be a new Workload, which undoes what Kueue or an administrator decided.
bool judge_deactivation(Pass& pass) {
  for (const PodPointer& pod : pass.pods) {
    if (!pod || !pod->disruption) continue;
    const auto& [reason, message] = *pod->disruption;
    if (!reason.starts_with("WorkloadEvictedDueToDeactivated")) continue;
    const bool is_late = message.find("maximum execution time") != std::string::npos;
    finish(pass, Phase::failed, is_late ? kDeadlineExceeded : "Deactivated", "Kueue: " + message);
    return true;
  }
  return false;
}

bool judge_disruption(Pass& pass) {
  if (judge_deactivation(pass)) return true;
  // A pod with a stated cause says more than one that is merely gone.
  for (const PodPointer& pod : pass.pods) {
    if (!pod || !pod->disruption) continue;
    const auto& [reason, message] = *pod->disruption;
    const std::string what = strformat("pod {} was disrupted ({}): {}", pod->name, reason, message);
    // The job itself may be what its machines cannot hold.
    if (reason == kRefusedByNode || reason == kNodeRestarted || reason == "TerminationByKubelet") {
      count_unexplained_loss(pass, loss_of(pass, pod.get(), reason, what));
    } else {
      count_disruption(pass, what);
    }
    return true;
  }
  for (int rank = 0; rank < pass.status.set->nodes; ++rank) {
    const PodView* pod = pass.pod(rank);
    if (pod != nullptr ? !pod->deletion_time : pass.set_is(SetState::creating)) continue;
    count_disruption(
        pass, strformat("pod {} was deleted", pod_name(pass.job, pass.status.set->number, rank)));
    return true;
  }
  return false;
}

/// An agent that gave one of these outcomes only followed something else. One that was killed
/// leaves the report from when it last ran.
bool is_to_blame(const PodView& pod) {
  if (!pod.exit || pod.exit->is_success()) return false;
  const Report* report = pod.report();
  return report == nullptr || !pod.exit->of_trainer ||
         (report->outcome != Outcome::stopped && report->outcome != Outcome::peer_lost);
}

const PodView* first_to_fail(const Pass& pass) {
  const PodView* first = nullptr;
  // Times are in whole seconds. Within one, a kill or an unusual code is likelier to be the cause
  // than the 1 with which peers follow.
  const auto order = [](const PodView* pod) {
    return std::pair(pod->exit->time.value_or(Timestamp::max()), pod->exit->code == 1);
  };
  for (const PodPointer& pod : pass.pods) {
    if (!pod || !is_to_blame(*pod)) continue;
    if (first == nullptr || order(pod.get()) < order(first)) first = pod.get();
  }
  return first;
}

Failure failure_of(const Pass& pass, const PodView& pod) {
  const bool names_rank = pass.job.spec.pod_is_one_rank() && pod.exit->of_trainer;
  return {.attempt = pass.status.attempt,
          .rank = names_rank ? std::optional(pod.node_rank) : std::nullopt,
          .pod_name = pod.name,
          .node_name = pod.node_name,
          .reason = pod.exit->reason.empty() ? "Error" : pod.exit->reason,
          .exit_code = pod.exit->code,
          .log_tail = pod.exit->message,
          .time = pod.exit->time.value_or(pass.stamp())};
}

/// Node 0's if there is one, since the others may know only that they lost node 0.
const Report* report_of_loss(const Pass& pass) {
  const Report* stopped = pass.report_with(Outcome::stopped);
  return stopped != nullptr ? stopped : pass.report_with(Outcome::peer_lost);
}

void charge_probe(Pass& pass, const PodView& pod) {
  const char* suspects = "its liveness probe, startup probe or postStart hook";
  if (!pod.has_start_hook) suspects = "its liveness or startup probe";
  if (!pod.has_probe) suspects = "its postStart hook";
  const std::string output = pod.report() != nullptr ? pod.report()->last_output : "";
  charge_failure(
      pass, loss_of(pass, &pod, "ProbeOrHook",
                    strformat("{}{}it was told to stop, as when {} fails; see the pod's Events",
                              output, output.empty() ? "" : "\n", suspects)));
}

/// For agents that were signalled, or lost a peer, while Kubernetes saw nothing wrong.
void judge_unexplained_stop(Pass& pass) {
  const Report* report = report_of_loss(pass);
  const PodView* pod = report != nullptr ? pass.pod(report->lost_node.value_or(-1)) : nullptr;
  const std::string who =
      pod != nullptr ? strformat("pod {} on {}", pod->name, pod->node_name) : "a pod";
  if (report != nullptr && report->outcome == Outcome::stopped) {
    if (pod != nullptr && (pod->has_probe || pod->has_start_hook)) return charge_probe(pass, *pod);
    count_unexplained_loss(pass, loss_of(pass, pod, "Stopped", who + " was told to stop"));
  } else if (report != nullptr && report->never_joined) {
    count_unexplained_loss(pass, loss_of(pass, pod, "Unreachable",
                                         strformat("{} never reached port {} of node 0", who,
                                                   pass.job.spec.agent_port)));
  } else {
    count_unexplained_loss(pass, loss_of(pass, pod, "Unreachable", who + " stopped answering"));
  }
}

void judge_exits(Pass& pass) {
  const auto succeeded = [](const PodPointer& pod) {
    return pod && pod->exit && pod->exit->is_success() && pod->report() == nullptr;
  };
  if (std::ranges::all_of(pass.pods, succeeded)) return complete(pass);

  const auto gave_up = [&](const PodPointer& pod) { return pod && pod->exit && !succeeded(pod); };
  if (std::ranges::none_of(pass.pods, gave_up)) return pass.status.set->exiting_since.reset();
  if (!has_settled(pass, kWaitForCulprit)) return;
  if (const PodView* culprit = first_to_fail(pass)) {
    charge_failure(pass, failure_of(pass, *culprit));
  } else {
    judge_unexplained_stop(pass);
  }
}

}  // namespace

void judge_set(Pass& pass) {
  if (pass.set_is(SetState::ending) && pass.report_with(Outcome::completed) != nullptr) {
    return complete(pass);  // the ranks finished just before they were stopped
  }
  if (!pass.set_is_active() || follow_coordinator(pass) || judge_disruption(pass)) return;
  judge_exits(pass);
}

}  // namespace rankwise::job
