#include "job/policy/losses.h"

#include <algorithm>

#include "base/strformat.h"
#include "job/names.h"
#include "job/policy/bad_nodes.h"

namespace rankwise::job {

using protocol::Outcome;
using protocol::Report;
using Cost = Loss::Cost;

Loss loss_of(const Pass& pass, const PodView* pod, Cost cost, std::string reason,
             std::string what) {
  return {cost,
          {.attempt = pass.status.attempt,
           .pod_name = pod != nullptr ? pod->name : "",
           .node_name = pod != nullptr ? pod->node_name : "",
           .reason = std::move(reason),
           .log_tail = std::move(what),
           .time = pass.stamp()}};
}

Loss loss_by_disruption(const Pass& pass, const PodView& pod) {
  const auto& [reason, message] = *pod.disruption;
  // The job itself may be what its machines cannot hold.
  const bool may_be_own =
      reason == kRefusedByNode || reason == kNodeRestarted || reason == "TerminationByKubelet";
  return loss_of(pass, &pod, may_be_own ? Cost::unexplained : Cost::free, reason,
                 strformat("pod {} was disrupted ({}): {}", pod.name, reason, message));
}

Loss loss_by_deletion(const Pass& pass, MemberId member) {
  const std::string name = pod_name(pass.job, *pass.status.set, member);
  const PodView* pod = pass.pod(member);
  if (const AvoidedNode* node = avoided_node_of(pass.status, pod))
    return loss_by_leaving(pass, *pod, *node);
  Loss loss = loss_of(pass, pod, Cost::free, "Deleted", strformat("pod {} was deleted", name));
  loss.failure.pod_name = name;
  return loss;
}

Loss loss_by_leaving(const Pass& pass, const PodView& pod, const AvoidedNode& node) {
  return loss_of(pass, &pod, Cost::free, node.reason,
                 strformat("pod {} left {}, which {}", pod.name, pod.node_name, describe(node)));
}

Loss loss_by_check(const Pass& pass, const PodView& pod) {
  return loss_of(pass, &pod, Cost::free, kHealthCheck,
                 strformat("pod {} failed its health check on {}: {}", pod.name, pod.node_name,
                           gist_of_check(pod.report()->last_output)));
}

// An agent that gave one of these outcomes only followed something else. One that was killed
// leaves the report from when it last ran.
bool is_to_blame(const PodView& pod) {
  if (!pod.exit || pod.exit->is_success() || pod.is_unhealthy()) return false;
  const Report* report = pod.report();
  return report == nullptr || !pod.exit->of_trainer ||
         (report->outcome != Outcome::stopped && report->outcome != Outcome::peer_lost);
}

Loss loss_by_failure(const Pass& pass, const PodView& pod) {
  const PodExit& exit = *pod.exit;
  Loss loss =
      loss_of(pass, &pod, Cost::charged, exit.reason.empty() ? "Error" : exit.reason, exit.message);
  if (pass.job.spec.pod_is_one_rank() && exit.of_trainer && pod.node_rank >= 0)
    loss.failure.rank = pod.node_rank;
  loss.failure.exit_code = exit.code;
  loss.failure.time = exit.time.value_or(pass.stamp());
  return loss;
}

Loss loss_by_stop(const Pass& pass, const PodView* pod) {
  if (pod == nullptr || (!pod->has_probe && !pod->has_start_hook)) {
    const std::string who =
        pod != nullptr ? strformat("pod {} on {}", pod->name, pod->node_name) : "a pod";
    return loss_of(pass, pod, Cost::unexplained, "Stopped", who + " was told to stop");
  }
  const char* suspects = "its liveness probe, startup probe or postStart hook";
  if (!pod->has_start_hook) suspects = "its liveness or startup probe";
  if (!pod->has_probe) suspects = "its postStart hook";
  const std::string output = pod->report() != nullptr ? pod->report()->last_output : "";
  return loss_of(pass, pod, Cost::charged, "ProbeOrHook",
                 strformat("{}{}it was told to stop, as when {} fails; see the pod's Events",
                           output, output.empty() ? "" : "\n", suspects));
}

bool is_deactivated(const PodView& pod) {
  return pod.disruption && pod.disruption->reason.starts_with("WorkloadEvictedDueToDeactivated");
}

bool is_abandoned(const Pass& pass, const PodView& pod) {
  return pass.status.set && std::ranges::count(pass.status.set->abandoned, pod.name) > 0;
}

}  // namespace rankwise::job
