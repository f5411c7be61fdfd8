#include "job/history.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "job/names.h"
#include "job/pod/parts.h"

namespace rankwise::job {
namespace {

/// The page has these in other forms.
bool is_routine(const Event& event, const Status& status) {
  const bool is_listed_loss = event.reason == "Disrupted" && status.set->is_active();
  return is_listed_loss || event.reason == "RankFailed" || event.reason == "Replaced" ||
         event.reason == "Running";
}

void add_stays(protocol::History& history, const SetRecord& set, const Observed& observed,
               Time now) {
  std::map<MemberId, int> node_ranks;
  for (int rank = 0; rank < set.size(); ++rank) node_ranks[set.member_at(rank)] = rank;
  for (std::size_t i = 0; set.roster && i < set.roster->former.size(); ++i)
    node_ranks[set.roster->former[i]] = -1;
  for (const PodPointer& pod : observed.pods) {
    const auto seat = node_ranks.find(pod->member());
    if (pod->set != set.number || seat == node_ranks.end() || pod->node_name.empty()) continue;
    const bool is_first_holder =
        static_cast<int>(pod->member()) == seat->second && seat->second < set.nodes;
    const Time from = is_first_holder && pod->scheduled_time ? Time(*pod->scheduled_time) : now;
    protocol::Stay& stay = history.stays.emplace_back(
        protocol::Stay{pod->name, pod->node_name, seat->second, unix_seconds(from)});
    if (!pod->is_going() && set.is_active()) continue;
    stay.to = unix_seconds(now);
    stay.output = harmless_tail(pod->last_output(), protocol::kMaxLastWordsBytes);
  }
}

/// Until the last of its first pods had a machine.
protocol::Span wait_of(const SetRecord& set, const Observed& observed, Time now) {
  Time last{};
  int scheduled = 0;
  for (const PodPointer& pod : observed.pods) {
    if (pod->set != set.number || !pod->scheduled_time ||
        static_cast<int>(pod->member()) >= set.size())
      continue;
    last = std::max<Time>(last, *pod->scheduled_time);
    ++scheduled;
  }
  const double end = unix_seconds(scheduled >= set.size() ? last : now);
  return {set.number, end, end};
}

}  // namespace

double unix_seconds(Time time) {
  return static_cast<double>(time.time_since_epoch().count()) / 1000;
}

protocol::History faults_in(const Status& status) {
  protocol::History history;
  for (const Failure& failure : status.failures) {
    history.faults.push_back({failure.attempt, failure.pod_name, failure.reason,
                              unix_seconds(failure.time), failure.rank, failure.exit_code,
                              failure.node_name, failure.log_tail});
  }
  for (const MemberLoss& loss : status.losses) {
    const double time = unix_seconds(loss.time);
    history.faults.push_back(
        {loss.attempt, loss.pod_name, loss.reason, time, {}, {}, loss.node_name, loss.log_tail});
    history.stays.push_back({loss.pod_name, loss.node_name, loss.node_rank, time, time});
  }
  return history;
}

protocol::History samples_in(const Status& status, const Observed& observed) {
  protocol::History history;
  const auto add = [&](const protocol::Report& report) {
    if (!report.samples.empty()) history.merge(protocol::history_of_samples(report.samples));
  };
  for (const Contact& contact : observed.contacts) {
    if (contact.report) add(*contact.report);
  }
  // Every member's last report has the coordinator's.
  const auto has_samples = [](const PodPointer& pod) {
    return pod->report() != nullptr && !pod->report()->samples.empty();
  };
  if (const auto pod = std::ranges::find_if(observed.pods, has_samples);
      !status.set->is_active() && pod != observed.pods.end())
    add(*(*pod)->report());
  return history;
}

protocol::History events_in(const Decision& decision, const Observed& observed, Time now) {
  const Status& status = decision.status;
  const SetRecord& set = *status.set;
  protocol::History history = faults_in(status);
  add_stays(history, set, observed, now);
  if (set.is_active() && !set.running_since)
    (set.lost_since ? history.requeued : history.queued).push_back(wait_of(set, observed, now));
  if (status.phase == Phase::running || status.phase == Phase::succeeded)
    history.attempts.push_back({status.attempt, unix_seconds(now), unix_seconds(now)});
  for (const Failure& failure : status.failures) {
    if (failure.attempt == status.attempt)
      history.attempts.push_back(
          {failure.attempt, unix_seconds(failure.time), unix_seconds(failure.time)});
  }
  for (const Event& event : decision.events) {
    if (!is_routine(event, status))
      history.remarks.push_back(
          {std::floor(unix_seconds(now)), event.reason, one_line(event.message, 400)});
  }
  return history;
}

Json render_history(const Job& job, const protocol::History& history) {
  return {{"apiVersion", kApiVersion},
          {"kind", "TrainingHistory"},
          {"metadata", owned_metadata(job, history_name(job))},
          {"record", protocol::history_to_json(history)}};
}

}  // namespace rankwise::job
