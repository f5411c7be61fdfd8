// The coordinator's word decides if there is one, and next the roster. Where a whole set is lost, a
// disruption excuses every exit that comes with it, and of the other exits the earliest is to
// blame.
#include <algorithm>

#include "base/strformat.h"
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
constexpr std::chrono::seconds kWaitForLastSnapshot = 10min;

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
    const bool is_flushing = std::ranges::any_of(pass.reports, &Report::is_flushing);
    if (has_settled(pass, is_flushing ? kWaitForLastSnapshot : kWaitForLastWords))
      follow_agents(pass, *failed);
  } else if (const Report* recreate = pass.report_with(Outcome::recreate)) {
    follow_agents(pass, *recreate);
  } else {
    return false;
  }
  return true;
}

/// A new set would be a new Workload, which undoes what Kueue or an administrator decided.
bool judge_deactivation(Pass& pass) {
  for (const PodPointer& pod : pass.pods) {
    if (!pod || !is_deactivated(*pod)) continue;
    const std::string& message = pod->disruption->message;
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
    lose_set(pass, loss_by_disruption(pass, *pod));
    return true;
  }
  for (int rank = 0; rank < pass.status.set->size(); ++rank) {
    const PodView* pod = pass.pod(rank);
    const MemberId member = pass.status.set->member_at(rank);
    const bool is_awaited =
        pass.set_is(SetState::creating) ||
        (pass.roster() != nullptr && std::ranges::count(pass.roster()->awaited, member) > 0);
    if (pod != nullptr ? !pod->deletion_time : is_awaited) continue;
    lose_set(pass, loss_by_deletion(pass, member));
    return true;
  }
  return false;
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

/// Node 0's if there is one, since the others may know only that they lost node 0.
const Report* report_of_loss(const Pass& pass) {
  const Report* stopped = pass.report_with(Outcome::stopped);
  return stopped != nullptr ? stopped : pass.report_with(Outcome::peer_lost);
}

/// For agents that were signalled, or lost a peer, while Kubernetes saw nothing wrong.
void judge_unexplained_stop(Pass& pass) {
  const Report* report = report_of_loss(pass);
  const PodView* pod = report != nullptr ? pass.pod(report->lost_node.value_or(-1)) : nullptr;
  if (report != nullptr && report->outcome == Outcome::stopped)
    return lose_set(pass, loss_by_stop(pass, pod));
  const std::string who =
      pod != nullptr ? strformat("pod {} on {}", pod->name, pod->node_name) : "a pod";
  const std::string what =
      report != nullptr && report->never_joined
          ? strformat("{} never reached port {} of node 0", who, pass.job.spec.agent_port)
          : who + " stopped answering";
  lose_set(pass, loss_of(pass, pod, Loss::Cost::unexplained, kUnreachable, what));
}

void judge_exits(Pass& pass) {
  const auto succeeded = [](const PodPointer& pod) {
    return pod && pod->exit && pod->exit->is_success() && pod->report() == nullptr;
  };
  if (std::ranges::all_of(pass.pods, succeeded)) return complete(pass);

  const auto gave_up = [&](const PodPointer& pod) { return pod && pod->exit && !succeeded(pod); };
  if (std::ranges::none_of(pass.pods, gave_up)) return pass.status.set->exiting_since.reset();
  if (!has_settled(pass, kWaitForCulprit)) return;
  const auto unhealthy = std::ranges::find_if(
      pass.pods, [](const PodPointer& pod) { return pod && pod->is_unhealthy(); });
  if (const PodView* culprit = first_to_fail(pass)) {
    lose_set(pass, loss_by_failure(pass, *culprit));
  } else if (unhealthy != pass.pods.end()) {
    lose_set(pass, loss_by_check(pass, **unhealthy));
  } else {
    judge_unexplained_stop(pass);
  }
}

}  // namespace

void judge_set(Pass& pass) {
  if (pass.set_is(SetState::ending) && pass.report_with(Outcome::completed) != nullptr) {
    return complete(pass);  // the ranks finished just before they were stopped
  }
  if (!pass.set_is_active() || follow_coordinator(pass) || replace_lost_members(pass)) return;
  if (judge_disruption(pass)) return;
  if (const std::optional<Loss> frozen = frozen_first_node(pass)) return lose_set(pass, *frozen);
  judge_exits(pass);
}

}  // namespace rankwise::job
