// The coordinator's word decides if there is one. Otherwise a disruption excuses every exit that
// comes with it, and of the remaining exits the earliest is to blame.
#include <algorithm>

#include "base/strformat.h"
#include "job/names.h"
#include "job/policy/bad_nodes.h"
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

bool judge_disruption(Pass& pass) {
  // A pod with a stated cause says more than one that is merely gone.
  for (const PodPointer& pod : pass.pods) {
    if (!pod || !pod->disruption) continue;
    const auto& [reason, message] = *pod->disruption;
    if (reason == kRefusedByNode) blame_node(pass.status, pod->node_name);
    count_disruption(pass, strformat("pod {} was disrupted ({}): {}", pod->name, reason, message));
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

/// For agents that were signalled, or lost a peer, while Kubernetes saw nothing wrong.
void judge_unexplained_stop(Pass& pass) {
  const Report* stopped = pass.report_with(Outcome::stopped);
  const Report* report = stopped != nullptr ? stopped : pass.report_with(Outcome::peer_lost);
  const PodView* pod = report != nullptr ? pass.pod(report->lost_node.value_or(-1)) : nullptr;
  const std::string who =
      pod != nullptr ? strformat("pod {} on {}", pod->name, pod->node_name) : "a pod";
  if (stopped == nullptr && pod != nullptr) blame_node(pass.status, pod->node_name);
  count_disruption(pass, who + (stopped != nullptr ? " was told to stop" : " stopped answering"));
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
