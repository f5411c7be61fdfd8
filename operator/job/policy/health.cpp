// A pod that fails its health check costs the job that machine, so a check that is itself at fault
// must end the job before it has cost many.
#include <algorithm>

#include "base/strformat.h"
#include "base/text.h"
#include "job/policy/bad_nodes.h"
#include "job/policy/policies.h"
#include "protocol/agent_command.h"

namespace rankwise::job {
namespace {

constexpr int kTries = 3;
constexpr std::size_t kMachinesKept = 64;
constexpr std::size_t kOutputBytes = 1024;

bool is_running(const PodPointer& pod) { return pod && pod->started && !pod->is_going(); }

void note_passes(Pass& pass) {
  Status& status = pass.status;
  status.has_passed_check |= std::ranges::any_of(pass.reports, &protocol::Report::has_passed_check);
  const protocol::Report* live = pass.live_report();
  // Without a route to the agents, this shows only as a set ends.
  const bool have_run =
      live != nullptr ? live->outcome == protocol::Outcome::running
                      : (pass.roster() == nullptr || !pass.roster()->is_taken) &&
                            std::ranges::any_of(pass.reports, [](const protocol::Report* report) {
                              return report->progress || !report->failures.empty();
                            });
  if (have_run) status.failed_checks.clear();
}

/// False if it is known.
bool condemn_machine(Pass& pass, const PodView& pod) {
  std::vector<AvoidedNode>& nodes = pass.status.avoided_nodes;
  if (std::ranges::count(nodes, pod.name, &AvoidedNode::pod_name) > 0) return false;
  nodes.push_back({pod.node_name, kHealthCheck,
                   harmless_tail(pod.report()->last_output, kOutputBytes), pass.stamp(), pod.name});
  pass.warn("HealthCheckFailed", loss_by_check(pass, pod).failure.log_tail);
  return true;
}

const AvoidedNode* last_failed(const Status& status) {
  const auto found =
      std::find_if(status.avoided_nodes.rbegin(), status.avoided_nodes.rend(),
                   [](const AvoidedNode& node) { return node.reason == kHealthCheck; });
  return found == status.avoided_nodes.rend() ? nullptr : &*found;
}

/// Where only one has failed, an autoscaler may yet bring another.
bool has_no_machine_left(Pass& pass, std::size_t machines) {
  const auto is_unschedulable = [](const PodPointer& pod) {
    return pod && pod->is_held_by(kUnschedulable);
  };
  return std::ranges::any_of(pass.pods, is_unschedulable) &&
         std::ranges::none_of(pass.pods, is_running) &&
         (machines > 1 ||
          pass.has_come(last_failed(pass.status)->time + pass.job.spec.restart.replace_timeout));
}

bool fails_everywhere(Pass& pass, std::size_t machines) {
  const std::vector<int>& failed = pass.status.failed_checks;
  if (failed.empty()) return false;
  if (std::ranges::any_of(failed, [&](int rank) {
        return rank >= 0 && std::ranges::count(failed, rank) >= kTries;
      }))
    return true;
  return !pass.status.has_passed_check &&
         (std::ssize(failed) >= std::max(pass.status.set->nodes, kTries) ||
          has_no_machine_left(pass, machines));
}

void forget_the_oldest(std::vector<AvoidedNode>& nodes) {
  auto excess =
      std::ranges::count(nodes, kHealthCheck, &AvoidedNode::reason) - std::ptrdiff_t{kMachinesKept};
  std::erase_if(
      nodes, [&](const AvoidedNode& node) { return node.reason == kHealthCheck && excess-- > 0; });
}

}  // namespace

void follow_health_checks(Pass& pass) {
  if (pass.job.spec.health_check.empty() || !pass.set_is_active()) return;
  Status& status = pass.status;
  note_passes(pass);
  bool could_not_run = false;
  for (const auto& [member, pod] : pass.members) {
    if (!pod || !pod->is_unhealthy() || !condemn_machine(pass, *pod)) continue;
    status.failed_checks.push_back(pod->is_spare ? -1 : pod->node_rank);
    could_not_run |= pod->exit->code == protocol::kCannotCheckExitCode && !status.has_passed_check;
  }
  if (last_failed(status) == nullptr) return;
  const std::size_t machines = machines_avoided_for(status, kHealthCheck).size();
  if (could_not_run || fails_everywhere(pass, machines)) {
    const AvoidedNode& last = *last_failed(status);
    const std::string gist = gist_of_check(last.message);
    finish(pass, Phase::failed, "HealthCheckFailed",
           could_not_run ? "healthCheck.command cannot run: " + gist
                         : strformat("the health check fails on every machine that was tried ({} "
                                     "so far), last on {}: {}",
                                     machines, last.node_name, gist));
  }
  forget_the_oldest(status.avoided_nodes);
}

bool awaits_first_pass(const Pass& pass) {
  return pass.status.set->roster->is_taken && !pass.status.has_passed_check &&
         !pass.status.failed_checks.empty() && std::ranges::any_of(pass.pods, is_running);
}

}  // namespace rankwise::job
