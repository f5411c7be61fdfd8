#include "agent/coordinator/coordinator.h"

#include <algorithm>
#include <csignal>

#include "agent/coordinator/blame.h"
#include "base/descriptors.h"
#include "base/strformat.h"
#include "protocol/budget.h"
#include "protocol/report_json.h"

namespace rankwise::agent {
namespace {

using protocol::Outcome;

/// How long a rank that took its peers down may take to exit itself.
constexpr Seconds kCulpritPatience{5};

}  // namespace

Coordinator::Coordinator(CoordinatorSettings settings, Time now)
    : settings_(std::move(settings)),
      members_(settings_.nnodes, settings_.launch_name),
      next_ping_(after(now, ping_interval())),
      report_{.attempt = settings_.first_attempt, .restarts = settings_.restart.already_charged} {
  if (settings_.join_timeout) phase_deadline_ = after(now, *settings_.join_timeout);
}

void Coordinator::expect_all(Seconds timeout, Time now) {
  if (phase_ != Phase::joining || settings_.join_timeout) return;
  settings_.join_timeout = timeout;
  phase_deadline_ = after(now, timeout);
}

std::optional<std::string> Coordinator::join(MemberId member, const Join& join, Time now) {
  if (auto objection = members_.objection_to(join)) return objection;
  if (phase_ != Phase::joining) return "the job is ending";
  members_.admit(member, join);
  if (members_.is_complete()) start_attempt(settings_.first_attempt, now);
  return std::nullopt;
}

void Coordinator::receive(MemberId member, ToCoordinator message, Time now) {
  if (phase_ == Phase::finished || !is_member(member)) return;
  members_.heard_from(member);
  std::visit([&](auto& held) { on(member, std::move(held), now); }, message);
}

void Coordinator::lose(MemberId member, const std::string& how, Time now) {
  if (!is_member(member)) return;
  const int node_rank = members_.node_rank_of(member);
  members_.remove(member);
  // Before the first attempt its place is simply free again.
  if (phase_ == Phase::joining || phase_ == Phase::finished) return;
  if (phase_ == Phase::stopping) {
    if (attempts_.end_ranks_of(member, {})) conclude_attempt(now);
    return;
  }
  report_.lost_node = node_rank;
  finish(Outcome::peer_lost, strformat("node {} {}", node_rank, how), 1);
}

Deadline Coordinator::advance(Time now) {
  if (phase_ != Phase::finished && now >= next_ping_) ping(now);
  if (now >= phase_deadline_) {
    if (phase_ == Phase::joining) {
      give_up_joining();
    } else if (phase_ == Phase::suspecting) {
      halt({.attempt = report_.attempt});
    } else {
      start_attempt(report_.attempt + 1, now);
    }
  }
  return phase_ == Phase::finished ? kNoDeadline : std::min(next_ping_, phase_deadline_);
}

std::vector<Outgoing> Coordinator::take_outgoing() { return std::exchange(outgoing_, {}); }

protocol::Report Coordinator::report() const {
  protocol::Report report = report_;
  report.progress = tracker_.progress();
  report.seconds_lost = tracker_.seconds_lost();
  report.is_backing_off = phase_ == Phase::backing_off;
  if (phase_ == Phase::joining) report.lost_node = members_.free_node_rank();
  return report;
}

void Coordinator::on(MemberId member, Pulse pulse, Time now) {
  if (pulse.attempt != report_.attempt) return;
  attempts_.heard_from(member, now);
  tracker_.record(members_.node_rank_of(member), std::move(pulse));
}

void Coordinator::on(MemberId, RankFailed failed, Time now) {
  if (failed.attempt != report_.attempt) return;
  if (phase_ != Phase::running && phase_ != Phase::suspecting) return;
  if (!failed.blames_peer) {
    halt({.attempt = failed.attempt,
          .spare_before = failed.is_conclusive ? std::nullopt : std::optional(failed.first_sign)});
  } else if (phase_ == Phase::running) {
    enter(Phase::suspecting, after(now, kCulpritPatience));
  }
}

void Coordinator::on(MemberId member, Ended ended, Time now) {
  if (ended.attempt != report_.attempt || !attempts_.has_ranks(member)) return;
  if (phase_ == Phase::stopping && ended.saving_step) report_.save_cut_short = ended.saving_step;
  for (RankEnd& rank : ended.ranks) rank.failure.node_rank = members_.node_rank_of(member);
  if (attempts_.end_ranks_of(member, std::move(ended.ranks))) conclude_attempt(now);
}

void Coordinator::on(MemberId member, Signalled signalled, Time) {
  if (phase_ == Phase::stopping) return;
  enter(Phase::stopping);
  stop_signal_ = std::clamp(signalled.signal, 1, NSIG - 1);
  report_.lost_node = members_.node_rank_of(member);
  outgoing_.push_back({.message = Stop{.signal = stop_signal_, .node_rank = *report_.lost_node}});
  if (!attempts_.has_ranks()) finish_stopped();
}

void Coordinator::enter(Phase phase, Deadline deadline) {
  phase_ = phase;
  phase_deadline_ = deadline;
}

void Coordinator::start_attempt(int attempt, Time now) {
  enter(Phase::running);
  report_.outcome = Outcome::running;
  report_.attempt = attempt;
  attempt_hung_ = false;
  const auto places = members_.assign(settings_.shared);
  attempts_.begin(places, now);
  tracker_.attempt_started(now);
  for (const auto& [member, place] : places) outgoing_.push_back({member, Start{attempt, place}});
}

void Coordinator::halt(const Halt& halt) {
  enter(Phase::halting);
  attempt_hung_ = halt.is_hang;
  outgoing_.push_back({.message = halt});
}

// Only here is anything charged: every agent has answered, and none was signalled.
void Coordinator::conclude_attempt(Time now) {
  tracker_.sample();
  if (phase_ == Phase::stopping) return finish_stopped();
  if (std::ranges::all_of(attempts_.ends(),
                          [](auto& rank) { return rank.fate == Fate::succeeded; })) {
    return finish(Outcome::completed, "every rank succeeded", 0);
  }
  const std::string cause = record_failure(now);
  const protocol::Failure& failure = report_.failures.back();
  const int code = std::max(failure.exit_code, 1);  // a rank that left early gave 0
  const RestartPolicy& policy = settings_.restart;
  const protocol::Charge charge = protocol::charge_for(
      protocol::is_fatal(failure.reason, failure.exit_code, policy.fatal_exit_codes),
      report_.restarts, policy.limit);
  if (charge == protocol::Charge::fatal) {
    return finish(Outcome::failed, strformat("{}; code {} is fatal", cause, code), code);
  }
  if (charge == protocol::Charge::exhausted) {
    return finish(Outcome::failed, policy.limit > 0 ? cause + "; no restart is left" : cause, code);
  }
  ++report_.restarts;
  if (!policy.in_place) return finish(Outcome::recreate, cause + "; new pods follow", code);
  restart(cause, now);
}

std::string Coordinator::record_failure(Time now) {
  const RankEnd cause = attempt_hung_ ? root_cause_of_hang(attempts_.ends())
                                      : root_cause_of_failure(attempts_.ends());
  protocol::Failure failure = cause.failure;
  failure.attempt = report_.attempt;
  // A launcher under the agent may have named a rank of another node.
  if (failure.rank) failure.node_rank = attempts_.node_rank_of_rank(*failure.rank);
  if (report_.failures.size() == protocol::kMaxFailures) {
    report_.failures.erase(report_.failures.begin());
  }
  report_.failures.push_back(failure);
  tracker_.attempt_failed(attempt_hung_ ? tracker_.last_progress()
                                        : cause.first_sign.value_or(now));
  return strformat("attempt {} failed: {} on node {} {}", failure.attempt,
                   failure.rank ? strformat("rank {}", *failure.rank) : "the command",
                   failure.node_rank, cause.description);
}

void Coordinator::restart(const std::string& cause, Time now) {
  const std::int64_t step = tracker_.progress() ? tracker_.progress()->step : 0;
  const Seconds delay =
      std::min(attempts_.delay_after_failure(step, now), settings_.restart.max_backoff);
  const std::string when = delay.count() > 0 ? strformat(" in {:g} s", delay.count()) : "";
  outgoing_.push_back(
      {.message = Charged{report(), strformat("{}; restart {} of {}{}", cause, report_.restarts,
                                              settings_.restart.limit, when)}});
  if (delay.count() > 0) return enter(Phase::backing_off, after(now, delay));
  start_attempt(report_.attempt + 1, now);
}

void Coordinator::finish(Outcome outcome, std::string message, int exit_code) {
  enter(Phase::finished);
  report_.outcome = outcome;
  outgoing_.push_back({.message = Finish{report(), std::move(message), exit_code}});
}

void Coordinator::finish_stopped() {
  finish(Outcome::stopped,
         strformat("stopped by {} to node {}", signal_name(stop_signal_), *report_.lost_node),
         128 + stop_signal_);
}

void Coordinator::give_up_joining() {
  constexpr std::size_t kMaxNamed = 8;
  const std::vector<int> absent = members_.missing_node_ranks();
  std::string missing;
  for (std::size_t i = 0; i < std::min(absent.size(), kMaxNamed + 1); ++i) {
    missing += (i > 0 ? ", " : "") + (i < kMaxNamed ? std::to_string(absent[i]) : "...");
  }
  report_.lost_node = absent.front();
  report_.never_joined = true;
  finish(Outcome::peer_lost,
         strformat("only {} of {} nodes joined within {:g} s; missing: {}",
                   settings_.nnodes - absent.size(), settings_.nnodes,
                   settings_.join_timeout->count(), missing),
         1);
}

Seconds Coordinator::ping_interval() const {
  return std::min({Seconds(1), settings_.peer_timeout / 4,
                   settings_.restart.hang_timeout.value_or(Seconds::max()) / 4});
}

void Coordinator::ping(Time now) {
  next_ping_ = after(now, ping_interval());
  for (const MemberId member : members_.count_ping(settings_.peer_timeout / ping_interval())) {
    if (phase_ == Phase::finished) break;
    lose(member, strformat("was silent for {:g} s", settings_.peer_timeout.count()), now);
  }
  if (phase_ == Phase::finished) return;
  tracker_.sample();
  if (phase_ == Phase::running && is_hung()) halt({.attempt = report_.attempt, .is_hang = true});
  outgoing_.push_back({.message = Ping{}});
}

// Every node must have vouched for the silence: one that does not answer is lost, not hung.
bool Coordinator::is_hung() const {
  if (!settings_.restart.hang_timeout) return false;
  return attempts_.all_have_answered_since(
      after(tracker_.last_progress(), *settings_.restart.hang_timeout));
}

}  // namespace rankwise::agent
