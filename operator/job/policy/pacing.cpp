// Decisions are stored at once. What is only for display waits, so that neither a fast training
// loop nor a thousand starting pods become a stream of writes.
#include <utility>

#include "base/strformat.h"
#include "job/policy/policies.h"

namespace rankwise::job {
namespace {

constexpr std::chrono::seconds kDisplayInterval{1};

Status without_progress(Status status) {
  // What comes with an Event is news, and so is its end.
  const Progress progress = std::exchange(status.progress, std::nullopt).value_or(Progress());
  const std::string troubles =
      strformat("{:d}{:d}{:d}", !progress.storage_problem.empty(),
                progress.stalled_since.has_value(), !broken_loss(progress).empty());
  status.progress = {.storage_problem = troubles};
  status.work = {};
  status.seconds_lost = 0;
  return status;
}

Status without_display(Status status) {
  status.nodes = status.ready_nodes = status.spares_ready = 0;
  status.message.clear();
  for (Condition& condition : status.conditions) condition.message.clear();
  return without_progress(std::move(status));
}

}  // namespace

void pace_status(Pass& pass) {
  const Status& stored = pass.job.status;
  const std::optional<Time>& last_write = pass.observed.last_status_write;
  if (pass.status == stored || !last_write || *last_write > pass.now) return;
  if (without_display(pass.status) != without_display(stored)) return;

  const bool is_routine =
      stored.progress && without_progress(pass.status) == without_progress(stored);
  if (!pass.has_come(*last_write + (is_routine ? pass.timing.progress : kDisplayInterval))) {
    pass.status = stored;
  }
}

}  // namespace rankwise::job
