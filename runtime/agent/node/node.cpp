#include "agent/node/node.h"

#include <csignal>
#include <ctime>
#include <sstream>
#include <utility>

#include "base/descriptors.h"
#include "base/strformat.h"
#include "base/text.h"
#include "protocol/agent_command.h"

namespace rankwise::agent {
namespace {

using protocol::Outcome;

Seconds stop_margin(Seconds grace_period) { return std::min(grace_period / 4, kLongestStopMargin); }

std::string with_log_tail(std::string message, const protocol::Report& report) {
  if (report.failures.empty() || report.failures.back().log_tail.empty() ||
      report.failures.back().reason == FailureReason::start_error) {
    return message;
  }
  message += "\n  The end of its output:";
  std::istringstream lines(report.failures.back().log_tail);
  for (std::string line; std::getline(lines, line);) message += "\n  | " + line;
  return message;
}

}  // namespace

protocol::Failure start_error(int attempt, int node_rank, const std::string& message) {
  return {.attempt = attempt,
          .node_rank = node_rank,
          .reason = FailureReason::start_error,
          .exit_code = 1,
          .log_tail = message,
          .time = std::time(nullptr)};
}

Node::Node(const LaunchOptions& options, Machine& machine, Link& link, Time now)
    : options_(options),
      machine_(machine),
      uplink_(options, link, now),
      node_rank_(options.node_rank),
      report_{.attempt = options.first_attempt, .restarts = options.restart.already_charged},
      needs_check_(!options.health_check.empty()) {}

void Node::stop(int signal, Seconds grace_period, Time now) {
  // First, so that the coordinator never takes the ranks' exits for success or failure.
  uplink_.send(Signalled{signal});
  leave({signal, node_rank_}, grace_period, now);
}

void Node::follow(const protocol::Handover& handover, Time now) {
  if (!is_leaving_ && !finish_) uplink_.follow(handover, now);
}

protocol::Report Node::report(Time now) const {
  protocol::Report report = report_;
  if (term() == 0) return report;
  report.presence = {.term = term(), .has_left = result_.has_value()};
  if (!is_leaving_ && !finish_) report.presence->absent = uplink_.absences(now);
  return report;
}

void Node::signal_ranks(int signal) {
  if (ranks_) ranks_->signal(signal);
}

void Node::abandon(const std::string& reason) {
  finish_alone(Outcome::peer_lost, node_rank_, reason, 1);
  conclude();
}

Deadline Node::advance(Time now) {
  if (result_) return kNoDeadline;
  for (const ToAgent& message : uplink_.take_messages(now)) {
    if (!finish_) std::visit([&](const auto& held) { on(held, now); }, message);
  }
  if (const std::optional<LinkLoss> loss = uplink_.take_loss()) on_loss(*loss);
  Deadline next = uplink_.advance(now);
  if (finish_ && ranks_) ranks_->kill();
  if (stop_ && now >= kill_at_) kill_stragglers();
  if (ranks_) next = std::min(next, advance_ranks(now));
  next = std::min(next, advance_check(now));
  offer_to_start();
  // Without a roster, it stays for the coordinator's last word.
  if (is_leaving_ && (now >= leave_at_ || (!ranks_ && (term() > 0 || !uplink_.is_connected())))) {
    finish_alone(
        Outcome::stopped, stop_->node_rank,
        strformat("stopped by {} to node {}", signal_name(stop_->signal), stop_->node_rank),
        128 + stop_->signal);
  }
  if (finish_ && (!ranks_ || now >= leave_at_)) conclude();
  return std::min({next, kill_at_, leave_at_});
}

void Node::on_loss(const LinkLoss& loss) {
  // Ranks that are saving keep their grace period, whatever became of the coordinator.
  if (is_leaving_ || finish_) return;
  if (loss.is_final) return finish_alone(Outcome::peer_lost, 0, loss.reason, 1);
  // A pod has no time limit for joining, and node 0 may freeze before the operator has heard it.
  const bool is_frozen = loss.is_silence && options_.in_pod && !options_.is_newcomer();
  if (term() == 0 && (attempt_ >= 0 || is_frozen)) {
    return finish_alone(Outcome::peer_lost, 0, "node 0 was lost: " + loss.reason, 1);
  }
  if (ranks_) keep_earliest(interrupted_at_, uplink_.last_heard());
  // A spare may be all that is left to tell how long the job stood still.
  if (options_.is_newcomer() && attempt_ < 0 && has_said_ready_)
    interrupted_at_ = uplink_.last_heard();
  if (ranks_ && !stop_) {
    machine_.say(LogLevel::warning,
                 strformat("attempt {} ends, uncharged, for want of its coordinator: {}", attempt_,
                           loss.reason));
    ranks_->kill();
  }
  has_said_ready_ = false;
  checks_asked_ = 0;
  told_vaults_.clear();
  uplink_.redial();
}

Deadline Node::advance_check(Time now) {
  if (!needs_check_ || ranks_ || is_leaving_ || finish_ || !machine_.is_warm()) return kNoDeadline;
  if (!check_) check_ = machine_.start_check();
  const Deadline next = check_->advance(now);
  const std::optional<CheckResult> result = check_->result();
  if (!result) return next;
  check_.reset();
  needs_check_ = false;
  if (result->problem.empty()) return kNoDeadline;
  report_.last_output = result->problem;
  finish_alone(Outcome::unhealthy, node_rank_, last_line(result->problem, 500),
               result->could_not_run ? protocol::kCannotCheckExitCode : 1);
  return kNoDeadline;
}

void Node::tell_holdings() {
  if (!options_.member || !uplink_.is_connected()) return;
  std::vector<std::string> vaults = machine_.vault_addresses();
  if (vaults != told_vaults_) uplink_.send(Holdings{told_vaults_ = std::move(vaults)});
}

// A newcomer first preloads, so that the others' ranks do not start and then wait for its own.
void Node::offer_to_start() {
  if (!options_.says_when_ready() || ranks_ || is_leaving_ || finish_ || !uplink_.is_connected())
    return;
  tell_holdings();
  if (has_said_ready_ || needs_check_) return;
  if ((options_.is_newcomer() || options_.is_elastic) && !machine_.is_warm()) return;
  has_said_ready_ = true;
  uplink_.send(Ready{attempt_, report_, launch_id_, interrupted_at_, work_, checks_asked_});
}

void Node::on(const Refusal& refusal, Time) {
  // A cluster's DNS can still point at the previous set of pods.
  if (refusal.is_behind || (refusal.wrong_token && options_.in_pod))
    return uplink_.drop(refusal.reason);
  const std::string message = strformat("{} refused this node: {}",
                                        term() > 0 ? "the coordinator" : "node 0", refusal.reason);
  // In a pod, this is a race with the end of the set, and the operator knows better.
  if (options_.in_pod) return finish_alone(Outcome::peer_lost, 0, message, 1);
  report_.failures.push_back(start_error(report_.attempt, node_rank_, message));
  finish_alone(Outcome::failed, node_rank_, message, 1);
}

void Node::on(const Ping& ping, Time) {
  uplink_.learn_from(ping);
  if (!ping.code.empty()) machine_.expect_code(ping.code);
  uplink_.send(ranks_ ? pulse() : Pulse{.attempt = -1});
}

Pulse Node::pulse() {
  Pulse pulse = ranks_->pulse();
  if (!options_.member) return pulse;
  std::string words = harmless_tail(ranks_->last_output(), protocol::kMaxLastWordsBytes);
  if (!words.empty() && words != last_words_) pulse.last_words = last_words_ = std::move(words);
  return pulse;
}

void Node::on(const Start& start, Time) {
  if (start.attempt <= attempt_) return;
  if (start.assignment.term < term()) return uplink_.drop("it has an earlier roster");
  if (ranks_) return abandon("node 0 started an attempt out of turn");
  attempt_ = start.attempt;
  node_rank_ = start.assignment.node_rank;
  launch_id_ = start.assignment.launch_id;
  interrupted_at_.reset();
  work_.merge(start.assignment.work);
  if (is_leaving_) return uplink_.send(Ended{start.attempt});
  report_.save_cut_short.reset();
  report_.outcome = Outcome::running;
  report_.attempt = start.attempt;
  machine_.save_report(report_);
  ranks_ = machine_.start_ranks(start);
}

void Node::on(const Halt& halt, Time now) {
  if (ranks_ && attempt_ == halt.attempt && !stop_) ranks_->halt(halt, now);
}

void Node::on(const Charged& charged, Time) {
  const auto extent = [](const protocol::Report& report) {
    return std::pair(report.restarts,
                     report.failures.empty() ? -1 : report.failures.back().attempt);
  };
  if (extent(charged.report) <= extent(report_)) return;
  report_ = charged.report;
  machine_.save_report(report_);
  machine_.say(LogLevel::warning, with_log_tail(charged.message, report_));
}

void Node::on(const Stop& stop, Time now) {
  if (!stop.attempt) {
    if (!is_leaving_) leave(stop, options_.grace_period, now);
  } else if (ranks_ && !stop_ && stop.attempt == attempt_) {
    machine_.say(LogLevel::warning,
                 strformat("attempt {} stops, uncharged, because {}", attempt_,
                           stop.step_seconds ? "the job's members or its code change"
                                             : strformat("node {} is leaving", stop.node_rank)));
    interrupted_at_ = now;
    begin_stopping(stop, options_.grace_period + Seconds(stop.step_seconds.value_or(0)), now);
  }
}

void Node::on(const Check& check, Time) {
  if (check.number <= checks_asked_) return;
  checks_asked_ = check.number;
  needs_check_ = true;
  has_said_ready_ = false;
}

void Node::on(const protocol::RestartTimes& times, Time) {
  machine_.say(LogLevel::info, describe(times));
}

void Node::on(const Finish& finish, Time) { finish_ = finish; }

void Node::leave(const Stop& stop, Seconds grace_period, Time now) {
  const Seconds patience = std::max(grace_period - stop_margin(grace_period) / 2, Seconds(0.5));
  leave_at_ = std::min(leave_at_, after(now, patience));
  if (!std::exchange(is_leaving_, true)) {
    // In case SIGKILL comes before the end.
    report_.outcome = Outcome::stopped;
    report_.lost_node = stop.node_rank;
    if (ranks_) report_.last_output = ranks_->last_output();
    machine_.save_report(report_);
    if (stop_) stop_ = stop;
  }
  begin_stopping(stop, grace_period, now);
}

void Node::begin_stopping(const Stop& stop, Seconds grace_period, Time now) {
  kill_at_ = std::min(kill_at_, after(now, grace_period - stop_margin(grace_period)));
  if (stop_) return;
  stop_ = stop;
  if (ranks_) ranks_->stop(stop.signal);
}

void Node::kill_stragglers() {
  kill_at_ = kNoDeadline;
  if (!ranks_) return;
  machine_.say(LogLevel::warning, "killing the ranks that have not stopped");
  ranks_->kill();
  // Now, because a rank that waits for a disk may outlast this agent.
  note_save_cut_short("at the end of the grace period; a longer one would let it finish");
}

void Node::note_save_cut_short(std::string_view cause) {
  if (report_.save_cut_short) return;
  report_.save_cut_short = ranks_->saving_step();
  if (!report_.save_cut_short) return;
  machine_.save_report(report_);
  machine_.say(
      LogLevel::error,
      strformat("the save of step {} was cut short {}. The job will resume from the checkpoint "
                "before it.",
                *report_.save_cut_short, cause));
}

Deadline Node::advance_ranks(Time now) {
  // The signal went to a rank alone, as from a preStop hook.
  if (!stop_ && ranks_->a_rank_left_on_a_stop()) stop(SIGTERM, options_.grace_period, now);
  for (const RankFailed& failure : ranks_->take_failures()) uplink_.send(failure);
  const Deadline next = ranks_->advance(now);
  if (ranks_->is_over()) {
    if (stop_)
      note_save_cut_short("by the stop; a rank that calls should_stop() gets time to save");
    const Pulse last = pulse();
    if (last.progress) work_.merge(last.progress->work);
    uplink_.send(last);
    tell_holdings();
    uplink_.send(ranks_->ended());
    if (is_leaving_) report_.last_output = ranks_->last_output();
    ranks_.reset();
    if (!is_leaving_) {
      stop_.reset();
      kill_at_ = kNoDeadline;
    }
    return kNoDeadline;
  }
  // With a roster, giving up costs only this pod, while the others wait.
  if (ranks_->time_since_kill(now) > Seconds(term() > 0 ? 30 : 120))
    abandon("a rank's process does not die of SIGKILL");
  return next;
}

void Node::finish_alone(Outcome outcome, int lost_node, std::string message, int exit_code) {
  if (finish_) return;
  finish_ = {report_, std::move(message), exit_code};
  finish_->report.outcome = outcome;
  finish_->report.lost_node = lost_node;
}

void Node::conclude() {
  if (result_) return;
  uplink_.close();
  check_.reset();
  if (ranks_) std::exchange(ranks_, nullptr)->ended();  // for the last of their output
  if (report_.save_cut_short) finish_->report.save_cut_short = report_.save_cut_short;
  finish_->report.last_output = report_.last_output;
  report_ = finish_->report;
  machine_.save_report(report_);
  result_ = {.exit_code = finish_->exit_code, .message = finish_->message, .report = report_};
  const Outcome outcome = report_.outcome;
  if (outcome == Outcome::failed || outcome == Outcome::recreate) {
    machine_.say(LogLevel::error, with_log_tail(result_->message, report_));
  } else if (outcome != Outcome::completed) {
    machine_.say(outcome == Outcome::stopped ? LogLevel::warning : LogLevel::error,
                 result_->message);
  }
}

}  // namespace rankwise::agent
