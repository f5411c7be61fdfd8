#include "controller/agent_poller.h"

#include <sys/eventfd.h>

#include <algorithm>

#include "protocol/greeting.h"

namespace rankwise::controller {
namespace {

using namespace std::chrono_literals;
using Answer = job::Contact::Answer;

constexpr auto kTimeout = 1s;
constexpr Clock::duration kShortestPause = 20ms;
constexpr Clock::duration kLongestUrgentPause = 1s;
constexpr Clock::duration kLongestPause = 60s;
/// Leaves descriptors for the API server under the usual limit of 1,024.
constexpr int kMaxOpenQueries = 512;

job::Time on_steady_clock(Deadline time) {
  return job::Time(std::chrono::floor<std::chrono::milliseconds>(time.time_since_epoch()));
}

std::vector<std::string> messages_of(const PollPlan& plan) {
  using namespace protocol;
  if (plan.handover.empty()) return {greeting(kQueryPurpose, plan.token).dump()};
  return {greeting(kRosterPurpose, plan.token).dump(), plan.handover};
}

}  // namespace

AgentPoller::AgentPoller(std::chrono::seconds interval, Metrics& metrics,
                         std::function<void(const std::string&)> on_news,
                         const std::stop_token& stop)
    : interval_(interval),
      metrics_(metrics),
      on_news_(std::move(on_news)),
      wakeup_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      wakeup_watch_(reactor_, wakeup_.get(),
                    [this] {
                      eventfd_t ignored = 0;
                      ::eventfd_read(wakeup_.get(), &ignored);
                    }),
      thread_([this, stop] { run(stop); }) {}

void AgentPoller::follow(const std::string& key, PollPlan plan) {
  const std::lock_guard lock(mutex_);
  if (plan.agents.empty()) return void(jobs_.erase(key));
  Polled& job = jobs_[key];
  if (job.plan == plan) return;
  job.changed_at = Clock::now();
  const bool has_new_roster = job.plan.handover != plan.handover;
  std::map<job::MemberId, Target> targets;
  for (const PollPlan::Agent& agent : plan.agents) {
    const auto known = job.targets.find(agent.member);
    const bool is_known =
        known != job.targets.end() && known->second.agent == agent && job.plan.set == plan.set;
    Target& target = targets[agent.member] = is_known ? std::move(known->second) : Target{agent};
    target.next_at =
        std::min(target.next_at, job.changed_at + (has_new_roster ? 0ms : kShortestPause));
  }
  job.targets = std::move(targets);
  job.plan = std::move(plan);
  ::eventfd_write(wakeup_.get(), 1);
}

std::vector<job::Contact> AgentPoller::contacts(const std::string& key, job::Time now) const {
  const std::lock_guard lock(mutex_);
  const auto found = jobs_.find(key);
  if (found == jobs_.end()) return {};
  const auto offset = now - on_steady_clock(Clock::now());
  std::vector<job::Contact> contacts;
  for (const auto& [member, target] : found->second.targets) {
    if (!target.contact) continue;
    job::Contact& contact = contacts.emplace_back(*target.contact);
    contact.since += offset;
    contact.asked += offset;
    if (contact.last_acknowledged) *contact.last_acknowledged += offset;
  }
  return contacts;
}

void AgentPoller::run(const std::stop_token& stop) {
  const std::stop_callback wake(stop, [this] { ::eventfd_write(wakeup_.get(), 1); });
  const std::lock_guard lock(mutex_);
  while (!stop.stop_requested()) {
    // Answers that have arrived are read before any question is given up.
    const Deadline now = Clock::now();
    reactor_.wait(now, &mutex_);
    open_queries_ = 0;
    for (const auto& [key, job] : jobs_) {
      for (const auto& [member, target] : job.targets)
        open_queries_ += static_cast<int>(target.query != nullptr);
    }
    Deadline next = kNoDeadline;
    for (auto& [key, job] : jobs_) {
      for (auto& [member, target] : job.targets)
        next = std::min(next, advance(key, job, target, now));
    }
    reactor_.wait(next, &mutex_);
  }
}

Deadline AgentPoller::advance(const std::string& key, Polled& job, Target& target, Deadline now) {
  if (!target.query && now >= target.next_at) {
    // A quarter of the room is kept for jobs that have lost a member.
    if (open_queries_ >= (job.plan.is_urgent ? kMaxOpenQueries : kMaxOpenQueries * 3 / 4))
      return now + kShortestPause;
    ++open_queries_;
    target.asked_at = Clock::now();
    target.query = std::make_unique<AgentQuery>(reactor_, target.agent.ip, target.agent.port,
                                                messages_of(job.plan));
  }
  if (!target.query) return target.next_at;
  if (!target.query->is_over() && now < target.asked_at + kTimeout)
    return target.asked_at + kTimeout;
  if (conclude(job, target, std::max(now, target.asked_at))) on_news_(key);
  return target.next_at;
}

bool AgentPoller::conclude(Polled& job, Target& target, Deadline now) {
  const std::unique_ptr<AgentQuery> query = std::move(target.query);
  std::optional<protocol::Report>& report = query->report();
  // A lost pod's address may have passed to another of the job.
  const bool is_another =
      report && report->member.value_or(target.agent.member) != target.agent.member;
  const Answer answer = is_another ? Answer::refused : query->answer();
  metrics_.count(answer == Answer::report ? Count::reports : Count::report_errors);

  bool is_news = !target.contact || target.contact->answer != answer;
  if (!target.contact) target.contact = {job.plan.set, target.agent.member};
  job::Contact& contact = *target.contact;
  contact.note(answer, on_steady_clock(target.asked_at), on_steady_clock(now));
  if (answer == Answer::report && (!contact.report || *contact.report != *report)) {
    contact.report = std::make_shared<const protocol::Report>(std::move(*report));
    is_news = true;
  }

  // Eager just after a change, and ever more patient while nothing happens.
  const Clock::duration calm =
      std::min<Clock::duration>(now - job.changed_at, on_steady_clock(now) - contact.since);
  const Clock::duration pause = std::clamp(
      calm / 10, kShortestPause, answer == Answer::report ? kLongestUrgentPause : kLongestPause);
  const bool is_outdated = target.asked_at < job.changed_at;
  target.next_at =
      is_outdated ? now
                  : now + (answer == Answer::report && !job.plan.is_urgent ? interval_ : pause);
  return is_news || job.plan.is_urgent;
}

}  // namespace rankwise::controller
