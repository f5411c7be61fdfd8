#include <algorithm>

#include "base/strformat.h"
#include "job/policy/policies.h"
#include "job/render.h"

namespace rankwise::job {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::seconds kHealthyRun = 10min;
constexpr std::chrono::seconds kLongestDelay = 2min;

bool is_released(const Pass& pass) {
  const SetRecord& set = *pass.status.set;
  return (set.gang.empty() && !set.kueue) || pass.observed.released_set == set.number;
}

}  // namespace

std::optional<Timestamp> time_to_retry(const Pass& pass, int setbacks) {
  if (setbacks <= 1) return std::nullopt;
  const std::chrono::seconds delay(1 << std::min(setbacks - 2, 10));
  return std::chrono::ceil<std::chrono::seconds>(pass.now) + std::min(kLongestDelay, delay);
}

bool was_healthy(const Pass& pass) {
  const SetRecord& set = *pass.status.set;
  const auto since =
      std::max(set.running_since, set.roster ? set.roster->last_loss_time : std::nullopt);
  return (set.running_since && pass.now - *since >= kHealthyRun &&
          !(set.roster && set.roster->waiting_since)) ||
         (pass.status.progress && pass.status.progress->step > set.step_before);
}

void end_set(Pass& pass, Ending ending) {
  if (!pass.status.set) return;
  SetRecord& set = *pass.status.set;
  if (set.is_active()) set.state = SetState::ending;
  if (ending == Ending::request) {
    set.setbacks = 0;
    set.unexplained_losses.reset();
    set.retry_time.reset();
    set.lost_since.reset();
    return;
  }
  if (was_healthy(pass)) {
    set.setbacks = 0;
    set.unexplained_losses.reset();
  }
  if (set.running_since) set.lost_since = set.exiting_since.value_or(pass.stamp());
  if (set.roster && set.roster->waiting_since) set.lost_since = set.roster->waiting_since;
  if (const auto time = time_to_retry(pass, ++set.setbacks)) set.retry_time = time;
}

void finish(Pass& pass, Phase phase, std::string reason, std::string message) {
  end_set(pass, Ending::request);
  Status& status = pass.status;
  status.phase = phase;
  status.completion_time = pass.stamp();
  status.nodes = status.world_size = status.ready_nodes = status.spares_ready = 0;
  if (status.progress) status.progress->seconds_left.reset();
  if (phase == Phase::succeeded) {
    pass.note(reason, "every rank exited 0");
  } else {
    pass.warn(reason, message);
  }
  pass.say(std::move(reason), std::move(message));
}

bool pods_have_stopped(Pass& pass) {
  return std::ranges::all_of(pass.observed.pods, [&](const PodPointer& pod) {
    if (pod->is_abandoned && is_abandoned(pass, *pod)) return true;
    if (!pod->deletion_time) return pod->terminal && pass.status.is_finished();
    // A finalizer may hold a dead pod for ever, and a dead node a live one.
    return pod->terminal || pod->node_name.empty() ||
           pass.has_come(*pod->deletion_time + pass.timing.stuck_pod);
  });
}

void retire_set(Pass& pass) {
  if (!pass.set_is(SetState::ending) || !is_released(pass)) return;
  if (pass.status.is_finished() || pods_have_stopped(pass))
    pass.status.set->state = SetState::ended;
}

void start_set(Pass& pass) {
  Status& status = pass.status;
  if (pass.job.spec.suspend || (status.set && !pass.set_is(SetState::ended))) return;
  if (!pass.job.problems.empty()) return;
  if (pass.job.spec.awaits_code()) {
    return pass.say("AwaitingCode", "waiting for its code, which kubectl rankwise push sends");
  }
  if (status.set && status.set->retry_time && !pass.has_come(*status.set->retry_time)) return;

  status.set = next_set(pass.job, status);
  if (const auto& code = pass.job.spec.code) status.code = {{code->revision}, code->version};
  pass.unresponsive.clear();
  status.attempt = status.set->first_attempt;
  status.launch = name_of(pass.job.spec.launch);
  pass.select_set();
  pass.note("Creating",
            strformat("creating set {} of {} pods", status.set->number, status.set->nodes));
}

void track_creation(Pass& pass) {
  if (!pass.set_is(SetState::creating)) return;
  SetRecord& set = *pass.status.set;
  const auto missing = std::ranges::count(pass.pods, nullptr);
  const Creation* creation = pass.creation();
  if (missing == 0) set.state = SetState::created;
  const auto is_older = [](const PodPointer& pod) { return pod && pod->has_plain_token; };
  // The rest would get another token.
  if (missing > 0 && std::ranges::any_of(pass.pods, is_older))
    return end_set(pass, Ending::request);
  if (missing == 0 || (creation != nullptr && creation->refusal.empty())) {
    return set.partial_since.reset();
  }

  if (pass.elastic() != nullptr && set.nodes - missing >= pass.elastic()->sizes.front()) return;
  // A set without pods holds nothing and may wait for ever, unless only new names can help it.
  if (creation == nullptr || (missing == set.nodes && !creation->name_taken)) return;
  if (!set.partial_since) set.partial_since = pass.stamp();
  if (!pass.has_come(*set.partial_since + pass.timing.partial_set)) return;
  pass.warn("SetIncomplete", strformat("giving up set {}, which got {} of {} pods: {}", set.number,
                                       set.nodes - missing, set.nodes, creation->refusal));
  // As long again, so that two jobs that each hold a part of one quota do not meet again at once.
  end_set(pass, Ending::setback);
  if (!creation->name_taken) set.retry_time = pass.stamp() + pass.timing.partial_set;
}

}  // namespace rankwise::job
