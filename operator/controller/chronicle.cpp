#include "controller/chronicle.h"

#include <algorithm>

#include "base/strformat.h"
#include "controller/json_log.h"
#include "job/names.h"

namespace rankwise::controller {
namespace {

using namespace std::chrono_literals;

constexpr kube::Resource kHistories{job::kApiVersion, job::kHistoryPlural};
/// By then the restart is usually over, and is not held up.
constexpr Clock::duration kAfterFault = 5s;
constexpr Clock::duration kShortestPause = 10s, kLongestPause = 10min;
constexpr std::size_t kBytesPerSecond = 20'000;
constexpr int kMaxFailures = 3;

}  // namespace

void Chronicle::note(const job::Job& job, const job::Decision& decision,
                     const job::Observed& observed, job::Time now) {
  const job::Status& status = decision.status;
  if (!status.set || job.status.is_finished()) return;
  pending_.merge(job::samples_in(status, observed));
  // Pods that are being deleted leave their last output, which may change nothing else.
  const bool is_ending = status.set->state == job::SetState::ending;
  if (status == job.status && !is_ending) return;
  pending_.merge(job::events_in(decision, observed, now));

  const Deadline time = Clock::now();
  const bool had_fault = status.attempt != job.status.attempt || is_ending ||
                         status.failures != job.status.failures ||
                         status.losses != job.status.losses;
  const Clock::duration pause =
      had_fault ? kAfterFault : std::clamp((time - began_) / 20, kShortestPause, kLongestPause);
  due_ = status.is_finished() ? time : std::min(due_, std::max(time + pause, not_before_));
}

Deadline Chronicle::write_if_due(const kube::Client& client, const job::Job& job) {
  if (Clock::now() < due_) return due_;
  due_ = kNoDeadline;
  try {
    write(client, job);
    failures_ = 0;
  } catch (const kube::Stopped&) {
    throw;
  } catch (const Error& error) {
    if (failures_++ == 0)
      log_job(LogLevel::warning, job, strformat("cannot store its history: {}", error.what()));
    not_before_ = Clock::now() + kShortestPause * std::min(failures_, 60);
    if (failures_ <= kMaxFailures) due_ = not_before_;
    protocol::fit(pending_);
  }
  return due_;
}

void Chronicle::write(const kube::Client& client, const job::Job& job) {
  const kube::Target target{kHistories, job.ns, job::history_name(job)};
  const Json stored = client.find(target);
  protocol::History history;
  if (!stored.is_null()) history = protocol::history_from_json(member(stored, "record"));
  history.merge(pending_);
  protocol::fit(history);
  Json object = job::render_history(job, history);
  const std::size_t bytes = object.dump().size();
  if (stored.is_null()) {
    client.briefly().create({kHistories, job.ns}, object);
  } else {
    job::put(object, {"metadata", "resourceVersion"},
             member(stored, "metadata", "resourceVersion"));
    client.briefly().replace(target, object);
  }
  pending_ = {};
  not_before_ = Clock::now() + std::chrono::seconds(bytes / kBytesPerSecond);
}

}  // namespace rankwise::controller
