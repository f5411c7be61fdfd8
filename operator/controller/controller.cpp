#include "controller/controller.h"

#include <algorithm>

#include "base/strformat.h"
#include "controller/executor.h"
#include "controller/json_log.h"
#include "controller/strays.h"
#include "protocol/greeting.h"

namespace rankwise::controller {
namespace {

using namespace std::chrono_literals;

constexpr kube::Backoff kAfterError{.first = 50ms, .longest = 15s};
/// A pass costs in proportion to a job's size, and a job has as many pod events. Gathering them
/// for a time in proportion too keeps the cost per pod flat.
constexpr auto kGatheringPerRank = 100us;
/// Timers run on the steady clock and decisions on the wall clock, which may be set meanwhile.
constexpr std::chrono::milliseconds kLongestSleep = 10min;

job::Time wall_clock() {
  return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
}

}  // namespace

Controller::Controller(const kube::Client& client, const Options& options, Metrics& metrics)
    : options_(options),
      metrics_(metrics),
      client_(client.with_stop(stop_.get_token())),
      caches_(client, options.namespaces,
              {.job_changed = [this](const std::string& key) { queue_.add(key); },
               .pod_changed = [this](const job::PodView& pod) { on_pod(pod); }}),
      poller_(
          options.report_interval, metrics, [this](const std::string& key) { queue_.add(key); },
          stop_.get_token()) {
  if (!options.notices.taints.empty() || !options.notices.conditions.empty())
    notices_.emplace(client, options.notices, [this] { on_notice(); });
  for (int i = 0; i < options.workers; ++i) workers_.emplace_back([this] { work(); });
}

Controller::~Controller() { stop(); }

void Controller::stop() {
  stop_.request_stop();
  workers_.clear();
}

Snapshot Controller::snapshot() const {
  return {true, queue_.depth(), caches_.pods.size(), caches_.jobs.all()};
}

void Controller::on_pod(const job::PodView& pod) {
  if (pod.deletion_time && pod.report() != nullptr) {
    memory_.keep_final_report(pod.owner, {pod.set, *pod.report(), pod.member()});
  }
  queue_.add_after(pod.owner, kGatheringPerRank * memory_.notes(pod.owner).pods);
}

void Controller::on_notice() {
  for (const auto& job : caches_.jobs.all()) {
    if (!job->status.is_finished()) queue_.add(key_of(*job));
  }
}

void Controller::work() {
  while (!caches_.wait_until_synced(Clock::now() + 100ms)) {
    if (stop_.stop_requested()) return;
  }
  while (const std::optional<std::string> key = queue_.take(stop_.get_token())) {
    process(*key);
    queue_.done(*key);
  }
}

void Controller::process(const std::string& key) {
  const std::shared_ptr<const job::Job> job = caches_.find_job(key);
  if (!job) {
    poller_.follow(key, {});
    memory_.forget(key);
    return;
  }
  const Deadline start = Clock::now();
  Notes notes = memory_.notes(key);
  try {
    reconcile(*job, notes);
    notes.failed_passes = 0;
  } catch (const kube::Stopped&) {
    return;
  } catch (const std::exception& error) {
    const auto* refusal = dynamic_cast<const kube::ApiError*>(&error);
    const Clock::duration asked = refusal != nullptr ? refusal->retry_after() : 0s;
    log_job(LogLevel::warning, *job, strformat("will try again: {}", error.what()));
    metrics_.count(Count::reconcile_errors);
    queue_.add_after(key, std::max(asked, kAfterError.delay(notes.failed_passes++)));
  }
  memory_.keep(key, std::move(notes));
  metrics_.observe_reconcile(Clock::now() - start);
}

void Controller::reconcile(const job::Job& job, Notes& notes) {
  const std::string key = key_of(job);
  recall_strays(client_, caches_, job);
  const job::Time now = wall_clock();
  const job::Observed observed = observe(job, notes, now);
  // Jobs do not wait for the Nodes, and so may be looked at before those are listed.
  if (notices_ && !observed.notices && !job.status.is_finished()) queue_.add_after(key, 5s);
  notes.pods = static_cast<int>(observed.pods.size());
  const job::Decision decision = job::reconcile(job, observed, now, options_.timing);

  if (decision.look_again) {
    queue_.add_after(key, std::min(*decision.look_again - wall_clock(), kLongestSleep));
  }
  if (job.status.is_finished()) memory_.forget_reports(key);

  Executor executor({client_, caches_, metrics_, options_, tokens_}, job, decision, notes);
  // Before the status, so that whoever sees the job finished finds its history whole.
  const bool finishes = decision.status.is_finished();
  if (finishes) keep_history(job, decision, observed, now, notes);
  if (!executor.store_status()) return;
  // Only now, so that no agent ever sees a roster that was not stored.
  poller_.follow(key, plan_polls(job, decision.questions));
  if (!finishes) keep_history(job, decision, observed, now, notes);
  executor.act();
  if (executor.has_advanced()) queue_.add(key);
  if (notes.next_creation > Clock::now()) queue_.add_after(key, notes.next_creation - Clock::now());
}

void Controller::keep_history(const job::Job& job, const job::Decision& decision,
                              const job::Observed& observed, job::Time now, Notes& notes) {
  if (job.deleting || (job.status.is_finished() && !notes.chronicle)) return;
  if (!notes.chronicle) notes.chronicle = std::make_shared<Chronicle>();
  notes.chronicle->note(job, decision, observed, now);
  const Deadline next = notes.chronicle->write_if_due(client_, job);
  if (next != kNoDeadline) {
    queue_.add_after(key_of(job), next - Clock::now());
  } else if (job.status.is_finished()) {
    notes.chronicle.reset();
  }
}

PollPlan Controller::plan_polls(const job::Job& job, const job::Questions& questions) {
  if (questions.pods.empty()) return {};
  const job::PodView& pod = *questions.pods.front();
  const std::string token =
      pod.has_plain_token
          ? strformat("{}-{}", job.uid, pod.set)
          : protocol::token_of_set(tokens_.of(job), job::set_identity(job, pod.set));
  PollPlan plan{.set = pod.set, .token = token, .is_urgent = questions.is_urgent};
  if (questions.handover) plan.handover = protocol::encode_handover(*questions.handover);
  for (const job::PodPointer& asked : questions.pods) {
    plan.agents.push_back({asked->member(), asked->ip, job::member_port(job, asked->member())});
  }
  return plan;
}

job::Observed Controller::observe(const job::Job& job, const Notes& notes, job::Time now) const {
  const std::string key = key_of(job);
  job::Observed observed{.pods = caches_.pods.in_group(key),
                         .reports = memory_.reports(key),
                         .contacts = poller_.contacts(key, now),
                         .creation = notes.creation,
                         .released_set = notes.released_set,
                         .released_increments = notes.released_increments,
                         .notices = notices_ ? notices_->current() : nullptr,
                         .last_status_write = notes.last_status_write,
                         .watched_since = notes.watched_since};
  for (const auto& service : caches_.services.in_group(key)) {
    if (service->name == job.name) observed.service_set = service->set;
  }
  return observed;
}

}  // namespace rankwise::controller
