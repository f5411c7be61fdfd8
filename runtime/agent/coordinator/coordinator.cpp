#include "agent/coordinator/coordinator.h"

#include <algorithm>
#include <csignal>

#include "agent/absence.h"
#include "agent/coordinator/blame.h"
#include "agent/coordinator/counts.h"
#include "agent/frameworks/cuda.h"
#include "base/descriptors.h"
#include "base/strformat.h"
#include "protocol/budget.h"

namespace rankwise::agent {
namespace {

using protocol::Outcome;

/// How long a rank that took its peers down may take to exit itself.
constexpr Seconds kCulpritPatience{5};
constexpr double kLongestStepSeconds = 1800;
constexpr int kMaxAttempt = 900'000'000;

}  // namespace

Coordinator::Coordinator(CoordinatorSettings settings, Time now)
    : settings_(std::move(settings)),
      members_(settings_.nnodes, settings_.launch_name, settings_.own),
      tracker_(settings_.wall_offset),
      next_ping_(after(now, ping_interval())),
      next_attempt_(settings_.first_attempt),
      report_{.attempt = settings_.first_attempt, .restarts = settings_.restart.already_charged} {
  if (settings_.join_timeout) phase_deadline_ = after(now, *settings_.join_timeout);
}

void Coordinator::expect_all(Seconds timeout, Time now) {
  if (has_started_ || interrupted_at_ || phase_ != Phase::joining || settings_.join_timeout) return;
  settings_.join_timeout = timeout;
  phase_deadline_ = after(now, timeout);
}

bool Coordinator::follow(const protocol::Handover& handover, Time now) {
  if (phase_ == Phase::finished || phase_ == Phase::stopping) return has_roster();
  silence_ = Seconds(handover.silence_seconds);
  if (const std::optional<int> timeout = handover.hang_timeout_seconds)
    settings_.restart.hang_timeout = *timeout > 0 ? std::optional(Seconds(*timeout)) : std::nullopt;
  const protocol::Roster& roster = handover.roster;
  if (roster.term <= members_.term()) return true;
  const bool has_new_code = code_.follow(handover);
  settings_.shared.code = code_.version();
  if (has_new_code) settings_.shared.code_revision = code_.revision();
  bool has_lost_ranks = false;
  for (const MemberId member : members_.retired_by(roster)) {
    has_lost_ranks |= attempts_.has_ranks(member);
    outgoing_.push_back({member, Refusal{strformat("it was retired in term {}", roster.term)}});
    attempts_.end_ranks_of(member, {});
  }
  merge_restarts(report_, roster.restarts, roster.operator_charges);
  tracker_.inherit(handover.seconds_lost);
  next_attempt_ = std::max(next_attempt_, roster.first_attempt);
  if (members_.follow(roster, now) || has_new_code) {
    if (!has_lost_ranks && phase_ == Phase::running) stop_for_new_roster();
    interrupt(now, now);
  }
  former_awaited_until_ = after(now, silence_);
  next_ping_ = now;  // which tells the members the term
  start_if_complete(now);
  return true;
}

std::optional<Refusal> Coordinator::join(MemberId member, const Join& join, Time now) {
  if (auto objection = members_.objection_to(member, join)) return objection;
  if (!has_roster() && phase_ != Phase::joining) return Refusal{"the job is ending"};
  lose(member, "dialled again", now);
  members_.connect(member, join, now);
  if (has_roster()) outgoing_.push_back({member, finish_ ? ToAgent(*finish_) : ping_message()});
  start_if_complete(now);
  return std::nullopt;
}

void Coordinator::receive(MemberId member, ToCoordinator message, Time now) {
  if (phase_ == Phase::finished || !is_connected(member)) return;
  members_.heard_from(member, now);
  std::visit([&](auto& held) { on(member, std::move(held), now); }, message);
}

void Coordinator::lose(MemberId member, const std::string& how, Time now) {
  if (!is_connected(member)) return;
  const std::optional<int> node_rank = members_.node_rank_of(member);
  const Time last_heard = members_.last_heard(member);
  members_.disconnect(member);
  if (phase_ == Phase::finished) return;
  if (has_roster()) {
    attempts_.end_ranks_of(member, {});
    if (!node_rank) return start_if_complete(now);
    // One that closed its connection was there until now.
    if (has_started_) interrupt(now - last_heard < kOverdue ? now : last_heard, now);
  } else if (phase_ == Phase::stopping) {
    if (attempts_.end_ranks_of(member, {})) conclude_attempt(now);
  } else if (has_started_) {  // before the first attempt its place is simply free again
    report_.lost_node = node_rank;
    finish(Outcome::peer_lost, strformat("node {} {}", *node_rank, how), 1);
  }
}

void Coordinator::note_silence(MemberId member, Seconds silence, Time now) {
  if (!has_roster() || !is_connected(member)) return;
  members_.acknowledged_by(member, after(now, -silence));
  if (silence >= silence_) lose(member, "fell silent", now);
}

Deadline Coordinator::advance(Time now) {
  if (phase_ != Phase::finished && now >= next_ping_) ping(now);
  if (now >= phase_deadline_) {
    if (phase_ == Phase::joining) {
      give_up_joining();
    } else if (phase_ == Phase::suspecting) {
      halt({.attempt = report_.attempt}, now);
    } else {
      code_.give_up_waiting();
      await_members(now);
    }
  }
  return phase_ == Phase::finished ? kNoDeadline : std::min(next_ping_, phase_deadline_);
}

std::vector<Outgoing> Coordinator::take_outgoing() { return std::exchange(outgoing_, {}); }

protocol::Report Coordinator::report() const {
  protocol::Report report = report_;
  report.progress = tracker_.progress();
  if (report.progress && phase_ != Phase::running) report.progress->stalled_since.reset();
  report.seconds_lost = tracker_.seconds_lost();
  report.samples = tracker_.samples();
  report.code = code_.state();
  report.is_backing_off = phase_ == Phase::backing_off;
  if (phase_ != Phase::joining) return report;
  const std::vector<int> missing = members_.missing_node_ranks();
  if (missing.empty()) return report;
  report.lost_node = missing.front();
  report.is_preparing = has_joined(missing.front());
  return report;
}

protocol::Presence Coordinator::presence(Time now) const {
  protocol::Presence presence = members_.presence(now);
  presence.pause_seconds = pause_seconds_;
  presence.has_ranks = attempts_.has_ranks();
  return presence;
}

void Coordinator::on(MemberId member, Pulse pulse, Time now) {
  if (pulse.attempt != report_.attempt || !attempts_.has_ranks(member)) return;
  attempts_.heard_from(member, now);
  if (!pulse.last_words.empty()) members_.note_last_words(member, std::move(pulse.last_words));
  tracker_.record(attempts_.node_rank_of(member), std::move(pulse));
}

void Coordinator::on(MemberId, RankFailed failed, Time now) {
  if (failed.attempt != report_.attempt) return;
  if (phase_ != Phase::running && phase_ != Phase::suspecting) return;
  if (!failed.blames_peer) {
    halt({.attempt = failed.attempt,
          .spare_before = failed.is_conclusive ? std::nullopt : std::optional(failed.first_sign)},
         now);
  } else if (phase_ == Phase::running) {
    enter(Phase::suspecting, after(now, kCulpritPatience));
  }
}

void Coordinator::on(MemberId member, Ended ended, Time now) {
  if (ended.attempt != report_.attempt || !attempts_.has_ranks(member)) return;
  if (stop_signal_ != 0 && ended.saving_step) report_.save_cut_short = ended.saving_step;
  for (RankEnd& rank : ended.ranks) rank.failure.node_rank = attempts_.node_rank_of(member);
  if (attempts_.end_ranks_of(member, std::move(ended.ranks))) conclude_attempt(now);
}

void Coordinator::on(MemberId member, Signalled signalled, Time now) {
  if (phase_ == Phase::stopping) return;
  members_.note_leaving(member);
  const std::optional<int> node_rank = members_.node_rank_of(member);
  if (!node_rank) return start_if_complete(now);
  stop_signal_ = std::clamp(signalled.signal, 1, NSIG - 1);
  if (has_roster()) {
    // A node that is stopping takes no notice of the Halt that follows.
    outgoing_.push_back({.message = Stop{stop_signal_, *node_rank, report_.attempt}});
    return interrupt(now, now);
  }
  enter(Phase::stopping);
  report_.lost_node = node_rank;
  outgoing_.push_back({.message = Stop{stop_signal_, *node_rank}});
  if (!attempts_.has_ranks()) finish_stopped();
}

void Coordinator::on(MemberId member, const Ready& ready, Time now) {
  if (!members_.make_ready(member, ready.checks)) return;
  report_.has_passed_check = settings_.has_health_check;
  merge_restarts(report_, ready.report.restarts, ready.report.operator_charges);
  for (const protocol::Failure& failure : ready.report.failures) {
    add_failure(report_, failure);
    if (failure.divergence) add_divergence(settings_.shared.divergences, *failure.divergence);
  }
  tracker_.inherit(ready.report.seconds_lost);
  settings_.shared.work.merge(ready.work);
  next_attempt_ = std::max(next_attempt_, std::min(ready.attempt, kMaxAttempt) + 1);
  if (phase_ == Phase::joining) keep_earliest(interrupted_at_, ready.interrupted_at);
  if (phase_ == Phase::joining && interrupted_at_) restart_clock_.fault_found(now);
  if (!has_started_ && !ready.launch_id.empty()) settings_.shared.launch_id = ready.launch_id;
  start_if_complete(now);
}

void Coordinator::on(MemberId member, Holdings holdings, Time) {
  members_.note_vaults(member, std::move(holdings.vaults));
}

void Coordinator::enter(Phase phase, Deadline deadline) {
  phase_ = phase;
  phase_deadline_ = deadline;
}

// Whatever the ranks do from here on is not charged.
void Coordinator::interrupt(Time since, Time now) {
  if (has_started_ || interrupted_at_) restart_clock_.fault_found(now);
  keep_earliest(interrupted_at_, since);
  if (phase_ != Phase::joining) outgoing_.push_back({.message = Halt{.attempt = report_.attempt}});
  enter(Phase::joining);
  report_.outcome = Outcome::waiting;
}

void Coordinator::sample_progress(Time now) {
  tracker_.sample(now);
  if (phase_ == Phase::running)
    code_.note_progress(tracker_.milestones().stepped, tracker_.progress().has_value(), now);
  const auto times = restart_clock_.reach(report_.attempt, tracker_.milestones());
  if (!times) return;
  report_.last_restart = times;
  outgoing_.push_back({settings_.own, *times});
}

void Coordinator::stop_for_new_roster() {
  stop_signal_ = SIGTERM;
  // A rank may have just passed should_stop(), and steps differ in length.
  outgoing_.push_back({.message = Stop{.signal = SIGTERM,
                                       .attempt = report_.attempt,
                                       .step_seconds = std::min(2 * tracker_.seconds_per_step(),
                                                                kLongestStepSeconds)}});
}

void Coordinator::await_members(Time now) {
  enter(Phase::joining);
  report_.outcome = Outcome::waiting;
  start_if_complete(now);
}

void Coordinator::start_if_complete(Time now) {
  if (!attempts_.has_ranks()) restart_clock_.ranks_are_gone(now);
  if (phase_ != Phase::joining || !members_.is_complete() || attempts_.has_ranks()) return;
  if (has_roster() && !members_.node_rank_of(settings_.own)) return;
  if (now >= former_awaited_until_ || !members_.awaits_former_members()) start_attempt(now);
}

void Coordinator::start_attempt(Time now) {
  enter(Phase::running);
  const int attempt = report_.attempt = next_attempt_++;
  report_.outcome = Outcome::running;
  report_.save_cut_short.reset();
  if (const std::optional<Time> since = std::exchange(interrupted_at_, std::nullopt)) {
    tracker_.attempt_failed(*since);
    restart_clock_.fault_occurred(*since);
    pause_seconds_ = seconds_between(*since, now);
  }
  has_started_ = true;
  stop_signal_ = 0;
  attempt_hung_ = false;
  if (tracker_.progress()) settings_.shared.work.merge(tracker_.progress()->work);
  const auto places = members_.assign(settings_.shared);
  attempts_.begin(places, now);
  tracker_.attempt_started(attempt, now);
  code_.attempt_started(attempt, now);
  restart_clock_.attempt_started(now);
  for (const auto& [member, place] : places) outgoing_.push_back({member, Start{attempt, place}});
}

void Coordinator::halt(const Halt& halt, Time now) {
  restart_clock_.fault_found(now);
  enter(Phase::halting);
  attempt_hung_ = halt.is_hang;
  outgoing_.push_back({.message = halt});
}

// Only here is anything charged: every agent has answered, and none was signalled.
void Coordinator::conclude_attempt(Time now) {
  sample_progress(now);
  restart_clock_.ranks_are_gone(now);
  if (phase_ == Phase::stopping) return finish_stopped();
  if (phase_ == Phase::joining) return start_if_complete(now);
  // Pushed code that does nothing must not end the job, and its snapshots with it.
  const std::optional<protocol::Progress>& progress = tracker_.progress();
  const bool has_dropped_its_work = code_.has_barely_begun(now) && progress &&
                                    progress->step < progress->total_steps.value_or(INT64_MAX);
  if (!has_dropped_its_work && std::ranges::all_of(attempts_.ends(), [](auto& rank) {
        return rank.fate == Fate::succeeded;
      })) {
    return finish(Outcome::completed, "every rank succeeded", 0);
  }
  const std::string cause = record_failure(now);
  const protocol::Failure& failure = report_.failures.back();
  const int code = std::max(failure.exit_code, 1);  // a rank that left early gave 0
  if (failure.divergence && add_divergence(settings_.shared.divergences, *failure.divergence)) {
    return finish(
        Outcome::failed,
        strformat(
            "{}, as it did before the job was rolled back; states from step {} on may be ruined",
            cause, failure.divergence->unsound_from),
        code);
  }
  if (await_push(cause, now)) return;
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
  if (failure.divergence) failure.divergence->attempt = failure.attempt;
  // A launcher under the agent may have named a rank of another node.
  if (failure.rank) failure.node_rank = attempts_.node_rank_of_rank(*failure.rank);
  add_failure(report_, failure);
  const Time since = attempt_hung_ ? tracker_.last_progress() : cause.first_sign.value_or(now);
  tracker_.attempt_failed(since);
  restart_clock_.fault_occurred(since);
  return strformat("attempt {} failed: {} on node {} {}", failure.attempt,
                   failure.rank ? strformat("rank {}", *failure.rank) : "the command",
                   failure.node_rank, cause.description);
}

bool Coordinator::await_push(const std::string& cause, Time now) {
  const std::optional<Time> until = code_.excuse(report_.failures.back(), now);
  if (!until) return false;
  report_.failures.back().is_of_new_code = true;
  enter(Phase::backing_off, *until);
  outgoing_.push_back(
      {.message =
           Charged{report(), strformat("{}; the code is new, so the job waits up to {:.0f} s "
                                       "for another push, uncharged",
                                       cause, std::max(seconds_between(now, *until), 0.0))}});
  return true;
}

void Coordinator::restart(const std::string& cause, Time now) {
  const std::int64_t step = tracker_.progress() ? tracker_.progress()->step : 0;
  const Seconds delay =
      std::min(attempts_.delay_after_failure(step, now), settings_.restart.max_backoff);
  const std::string when = delay.count() > 0 ? strformat(" in {:g} s", delay.count()) : "";
  outgoing_.push_back(
      {.message = Charged{report(), strformat("{}; restart {} of {}{}", cause, report_.restarts,
                                              settings_.restart.limit, when)}});
  check_if_suspect(report_.failures.back());
  if (delay.count() > 0) return enter(Phase::backing_off, after(now, delay));
  await_members(now);
}

void Coordinator::check_if_suspect(const protocol::Failure& failure) {
  if (!settings_.has_health_check) return;
  const MemberId member = attempts_.member_at(failure.node_rank);
  if (members_.count_failure(member) > 1 || failure.divergence ||
      failure.exit_code == 128 + SIGBUS || may_be_hardware_error(failure.log_tail))
    outgoing_.push_back({member, Check{members_.suspect(member)}});
}

void Coordinator::finish(Outcome outcome, std::string message, int exit_code) {
  enter(Phase::finished);
  report_.outcome = outcome;
  finish_ = {report(), std::move(message), exit_code};
  outgoing_.push_back({.message = *finish_});
}

void Coordinator::finish_stopped() {
  finish(Outcome::stopped,
         strformat("stopped by {} to node {}", signal_name(stop_signal_), *report_.lost_node),
         128 + stop_signal_);
}

void Coordinator::give_up_joining() {
  constexpr std::size_t kMaxNamed = 8;
  std::vector<int> absent = members_.missing_node_ranks();
  // Preloading and health checks have bounds of their own.
  std::erase_if(absent, [&](int node_rank) { return has_joined(node_rank); });
  if (absent.empty()) return enter(Phase::joining);
  std::string missing;
  for (std::size_t i = 0; i < std::min(absent.size(), kMaxNamed + 1); ++i) {
    missing += (i > 0 ? ", " : "") + (i < kMaxNamed ? std::to_string(absent[i]) : "...");
  }
  report_.lost_node = absent.front();
  report_.never_joined = true;
  finish(Outcome::peer_lost,
         strformat("only {} of {} nodes joined within {:g} s; missing: {}",
                   members_.size() - absent.size(), members_.size(),
                   settings_.join_timeout->count(), missing),
         1);
}

bool Coordinator::has_joined(int node_rank) const {
  const std::optional<MemberId> member = members_.member_at(node_rank);
  return member && is_connected(*member);
}

Seconds Coordinator::ping_interval() const {
  return std::min({Seconds(1), settings_.peer_timeout / 4,
                   settings_.restart.hang_timeout.value_or(Seconds::max()) / 4});
}

Ping Coordinator::ping_message() const {
  return {members_.term(), silence_.count(), code_.version()};
}

void Coordinator::ping(Time now) {
  next_ping_ = after(now, ping_interval());
  for (const MemberId member : members_.count_ping(settings_.peer_timeout / ping_interval())) {
    if (phase_ == Phase::finished) break;
    lose(member, strformat("was silent for {:g} s", settings_.peer_timeout.count()), now);
  }
  if (phase_ == Phase::finished) return;
  sample_progress(now);
  if (phase_ == Phase::running && is_hung())
    halt({.attempt = report_.attempt, .is_hang = true}, now);
  outgoing_.push_back({.message = ping_message()});
  start_if_complete(now);
}

// Every node must have vouched for the silence: one that does not answer is lost, not hung.
bool Coordinator::is_hung() const {
  if (!settings_.restart.hang_timeout) return false;
  return attempts_.all_have_answered_since(
      after(tracker_.last_progress(), *settings_.restart.hang_timeout));
}

}  // namespace rankwise::agent
