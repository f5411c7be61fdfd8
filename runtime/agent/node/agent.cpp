#include "agent/node/agent.h"

#include <csignal>
#include <sstream>

#include "agent/output/report_file.h"
#include "base/strformat.h"

namespace rankwise::agent {
namespace {

using protocol::Outcome;

std::string with_log_tail(std::string message, const protocol::Report& report) {
  if (report.failures.empty() || report.failures.back().log_tail.empty() ||
      report.failures.back().reason == "StartError") {
    return message;
  }
  message += "\n  The end of its output:";
  std::istringstream lines(report.failures.back().log_tail);
  for (std::string line; std::getline(lines, line);) message += "\n  | " + line;
  return message;
}

}  // namespace

Agent::Agent(const NodeServices& services, CoordinatorLink& link)
    : services_(services),
      link_(link),
      report_{.attempt = services.options.first_attempt,
              .restarts = services.options.restart.already_charged} {}

void Agent::stop(int signal, Seconds grace_period) {
  // First, so that the coordinator never takes the ranks' exits for success or failure.
  link_.send(Signalled{signal});
  begin_stopping({signal, node_rank()}, grace_period);
}

void Agent::signal_ranks(int signal) {
  if (attempt_) attempt_->signal(signal);
}

void Agent::abandon(const std::string& reason) {
  finish_alone(Outcome::peer_lost, node_rank(), reason, 1);
  conclude();
}

Deadline Agent::advance(Time now) {
  if (result_) return kNoDeadline;
  Deadline next = link_.advance(now);
  for (const ToAgent& message : link_.take_messages()) {
    if (!finish_) std::visit([this](const auto& held) { on(held); }, message);
  }
  // Ranks that are saving keep their grace period, whatever became of node 0.
  if (link_.loss() && !stop_) finish_alone(Outcome::peer_lost, 0, *link_.loss(), 1);
  if (finish_ && attempt_) attempt_->kill();
  if (stop_ && now >= kill_at_) kill_stragglers();
  if (attempt_) next = std::min(next, advance_attempt(now));
  if (stop_ && (now >= leave_at_ || (!attempt_ && !link_.is_connected()))) {
    finish_alone(
        Outcome::stopped, stop_->node_rank,
        strformat("stopped by {} to node {}", signal_name(stop_->signal), stop_->node_rank),
        128 + stop_->signal);
  }
  if (finish_ && (!attempt_ || now >= leave_at_)) conclude();
  return std::min({next, kill_at_, leave_at_});
}

void Agent::on(const Refusal& refusal) {
  const int node_rank = services_.options.node_rank;
  const std::string message = "node 0 refused this node: " + refusal.reason;
  // In a pod, this is a race with the end of the set, and the operator knows better.
  if (services_.options.in_pod) return finish_alone(Outcome::peer_lost, 0, message, 1);
  report_.failures.push_back(start_error(report_.attempt, node_rank, message));
  finish_alone(Outcome::failed, node_rank, message, 1);
}

void Agent::on(const Welcome& welcome) { welcome_ = welcome; }

void Agent::on(const Ping&) { link_.send(attempt_ ? attempt_->pulse() : Pulse{.attempt = -1}); }

void Agent::on(const Start& start) {
  if (!welcome_ || attempt_) return abandon("node 0 started an attempt out of turn");
  if (stop_) return link_.send(Ended{start.attempt});
  report_.outcome = Outcome::running;
  report_.attempt = start.attempt;
  save_report();
  attempt_.emplace(services_, *welcome_, start.attempt);
}

void Agent::on(const Halt& halt) {
  if (attempt_ && attempt_->number() == halt.attempt && !stop_) attempt_->halt(halt, Clock::now());
}

void Agent::on(const Charged& charged) {
  report_ = charged.report;
  save_report();
  services_.console.say(LogLevel::warning, with_log_tail(charged.message, report_));
}

void Agent::on(const Stop& stop) {
  if (!stop_) begin_stopping(stop, services_.options.grace_period);
}

void Agent::on(const Finish& finish) { finish_ = finish; }

void Agent::begin_stopping(const Stop& stop, Seconds grace_period) {
  const Seconds margin = std::min(grace_period / 4, kLongestStopMargin);
  kill_at_ = std::min(kill_at_, deadline_after(grace_period - margin));
  leave_at_ =
      std::min(leave_at_, deadline_after(std::max(grace_period - margin / 2, Seconds(0.5))));
  if (stop_) return;
  stop_ = stop;
  // In case SIGKILL comes before the end.
  report_.outcome = Outcome::stopped;
  report_.lost_node = stop.node_rank;
  if (attempt_) report_.last_output = attempt_->last_output();
  save_report();
  if (attempt_) attempt_->stop(stop.signal);
}

void Agent::kill_stragglers() {
  kill_at_ = kNoDeadline;
  if (!attempt_) return;
  services_.console.say(LogLevel::warning, "killing the ranks that have not stopped");
  attempt_->kill();
  // Now, because a rank that waits for a disk may outlast this agent.
  note_save_cut_short("at the end of the grace period; a longer one would let it finish");
}

void Agent::note_save_cut_short(std::string_view cause) {
  if (report_.save_cut_short) return;
  report_.save_cut_short = attempt_->saving_step();
  if (!report_.save_cut_short) return;
  save_report();
  services_.console.say(
      LogLevel::error,
      strformat("the save of step {} was cut short {}. The job will resume from the checkpoint "
                "before it.",
                *report_.save_cut_short, cause));
}

Deadline Agent::advance_attempt(Time now) {
  // The signal went to a rank alone, as from a preStop hook.
  if (!stop_ && attempt_->a_rank_left_on_a_stop()) stop(SIGTERM, services_.options.grace_period);
  for (const RankFailed& failure : attempt_->take_failures()) link_.send(failure);
  const Deadline next = attempt_->advance(now);
  if (attempt_->is_over()) {
    if (stop_)
      note_save_cut_short("by the stop; a rank that calls should_stop() gets time to save");
    link_.send(attempt_->pulse());
    link_.send(attempt_->ended());
    if (stop_) report_.last_output = attempt_->last_output();
    attempt_.reset();
    return kNoDeadline;
  }
  if (attempt_->is_stuck(now)) abandon("a rank's process does not die of SIGKILL");
  return next;
}

void Agent::finish_alone(Outcome outcome, int lost_node, std::string message, int exit_code) {
  if (finish_) return;
  finish_ = {report_, std::move(message), exit_code};
  finish_->report.outcome = outcome;
  finish_->report.lost_node = lost_node;
}

void Agent::conclude() {
  if (result_) return;
  link_.close();
  if (attempt_) attempt_->ended();  // for the last of their output
  if (report_.save_cut_short) finish_->report.save_cut_short = report_.save_cut_short;
  finish_->report.last_output = report_.last_output;
  report_ = finish_->report;
  save_report();
  result_ = {.exit_code = finish_->exit_code, .message = finish_->message, .report = report_};
  const Outcome outcome = report_.outcome;
  if (outcome == Outcome::failed || outcome == Outcome::recreate) {
    services_.console.say(LogLevel::error, with_log_tail(result_->message, report_));
  } else if (outcome != Outcome::completed) {
    services_.console.say(outcome == Outcome::stopped ? LogLevel::warning : LogLevel::error,
                          result_->message);
  }
}

void Agent::save_report() {
  if (const auto problem = write_report_file(services_.options, report_)) {
    services_.console.say(LogLevel::warning, *problem);
  }
}

}  // namespace rankwise::agent
