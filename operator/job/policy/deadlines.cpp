// Both clocks start from a stored time, so they survive the operator.
#include <algorithm>

#include "base/strformat.h"
#include "job/policy/policies.h"

namespace rankwise::job {
namespace {

std::optional<Timestamp> when_all_scheduled(const Pass& pass) {
  Timestamp last{};
  for (const PodPointer& pod : pass.pods) {
    if (!pod || pod->node_name.empty()) return std::nullopt;
    last = std::max(last, pod->scheduled_time.value_or(pass.stamp()));
  }
  return std::min(last, pass.stamp());
}

}  // namespace

void start_clock(Pass& pass) {
  if (!pass.status.start_time && pass.set_is_active() && !pass.job.spec.suspend) {
    pass.status.start_time = when_all_scheduled(pass);
  }
}

void enforce_deadline(Pass& pass) {
  const std::optional<Timestamp>& start = pass.status.start_time;
  const std::optional<std::chrono::seconds>& deadline = pass.job.spec.active_deadline;
  if (!start || !deadline || !pass.has_come(*start + *deadline)) return;
  if (pass.report_with(protocol::Outcome::completed) != nullptr) return;  // its pods are exiting
  finish(pass, Phase::failed, kDeadlineExceeded,
         strformat("activeDeadlineSeconds ({}) has passed", deadline->count()));
}

void record_last_output(Pass& pass) {
  if (pass.reason != kDeadlineExceeded) return;
  for (const PodPointer& pod : pass.pods) {
    if (!pod) continue;
    if (pod->started && !pod->exit) return;  // the lowest node that wrote anything speaks
    const std::string output = pod->last_output();
    if (output.empty()) continue;
    record_failure(pass.status, {.attempt = pass.status.attempt,
                                 .pod_name = pod->name,
                                 .node_name = pod->node_name,
                                 .reason = kDeadlineExceeded,
                                 .log_tail = output,
                                 .time = pass.status.completion_time.value_or(pass.stamp())});
    return;
  }
}

bool has_outlived_ttl(Pass& pass) {
  const std::optional<Timestamp>& end = pass.status.completion_time;
  const std::optional<std::chrono::seconds>& ttl = pass.job.spec.ttl_after_finished;
  return end && ttl && pass.has_come(*end + *ttl);
}

}  // namespace rankwise::job
