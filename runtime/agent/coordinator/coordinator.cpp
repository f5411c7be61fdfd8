#include "agent/coordinator/coordinator.h"

#include <algorithm>
#include <cmath>
#include <csignal>

#include "agent/coordinator/root_cause.h"
#include "base/descriptors.h"
#include "base/strformat.h"
#include "protocol/budget.h"
#include "protocol/report_json.h"

namespace rankwise::agent {
namespace {

using protocol::Outcome;

/// How long a rank that took its peers down may take to exit itself.
constexpr Seconds kCulpritPatience{5};
constexpr Seconds kHealthyAttempt{30};

Seconds backoff(int quick_failures) {
  if (quick_failures == 0) return Seconds(0);
  return Seconds(std::ldexp(0.25, std::min(quick_failures, 30)));
}

}  // namespace

Coordinator::Coordinator(CoordinatorSettings settings, Time now)
    : settings_(std::move(settings)),
      nodes_(settings_.nnodes),
      next_ping_(after(now, ping_interval())),
      report_{.attempt = settings_.first_attempt, .restarts = settings_.restart.already_charged} {
  if (settings_.join_timeout) phase_deadline_ = after(now, *settings_.join_timeout);
}

int Coordinator::free_node_rank() const {
  int node_rank = std::min(1, settings_.nnodes - 1);
  while (node_rank + 1 < settings_.nnodes && is_member(node_rank)) ++node_rank;
  return node_rank;
}

void Coordinator::expect_all(Seconds timeout, Time now) {
  if (phase_ != Phase::joining || settings_.join_timeout) return;
  settings_.join_timeout = timeout;
  phase_deadline_ = after(now, timeout);
}

std::optional<std::string> Coordinator::join(const Join& join, Time now) {
  if (join.launch_name != settings_.launch_name) {
    return "it has another --rdzv-id or command, so it may be another launch, which needs another "
           "port. Nodes of one launch need the same id, and with no id the same command or "
           "RANKWISE_TOKEN";
  }
  if (join.nnodes != settings_.nnodes) {
    return strformat("it expects {} nodes and this agent {}", settings_.nnodes, join.nnodes);
  }
  const int node_rank = join.node_rank.value_or(free_node_rank());
  if (node_rank < 0 || node_rank >= join.nnodes || join.nproc_per_node < 1 ||
      join.nproc_per_node > kMaxProcessesPerNode) {
    return "the node rank or the number of processes is out of range";
  }
  if (is_member(node_rank)) return strformat("node rank {} is taken", node_rank);
  if (phase_ != Phase::joining) return "the job is ending";
  nodes_[node_rank] = {.join = join};
  if (++joined_ == settings_.nnodes) {
    welcome_all();
    start_attempt(settings_.first_attempt, now);
  }
  return std::nullopt;
}

void Coordinator::receive(int node_rank, ToCoordinator message, Time now) {
  if (phase_ == Phase::finished || !is_member(node_rank)) return;
  nodes_[node_rank].unanswered_pings = 0;
  std::visit([&](auto& held) { on(node_rank, std::move(held), now); }, message);
}

void Coordinator::lose(int node_rank, const std::string& how, Time now) {
  if (!is_member(node_rank)) return;
  nodes_[node_rank].join.reset();
  --joined_;
  // Before the first attempt its place is simply free again.
  if (phase_ == Phase::joining || phase_ == Phase::finished) return;
  if (phase_ == Phase::stopping) return release(nodes_[node_rank], now);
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
  if (phase_ == Phase::joining) report.lost_node = free_node_rank();
  return report;
}

void Coordinator::on(int node_rank, Pulse pulse, Time now) {
  if (pulse.attempt != report_.attempt) return;
  nodes_[node_rank].answered_at = now;
  tracker_.record(node_rank, std::move(pulse));
}

void Coordinator::on(int, RankFailed failed, Time now) {
  if (failed.attempt != report_.attempt) return;
  if (phase_ != Phase::running && phase_ != Phase::suspecting) return;
  if (!failed.blames_peer) {
    halt({.attempt = failed.attempt,
          .spare_before = failed.is_conclusive ? std::nullopt : std::optional(failed.first_sign)});
  } else if (phase_ == Phase::running) {
    enter(Phase::suspecting, after(now, kCulpritPatience));
  }
}

void Coordinator::on(int node_rank, Ended ended, Time now) {
  if (ended.attempt != report_.attempt || !nodes_[node_rank].has_ranks) return;
  if (phase_ == Phase::stopping && ended.saving_step) report_.save_cut_short = ended.saving_step;
  for (RankEnd& rank : ended.ranks) {
    rank.failure.node_rank = node_rank;
    rank_ends_.push_back(std::move(rank));
  }
  release(nodes_[node_rank], now);
}

void Coordinator::on(int node_rank, Signalled signalled, Time) {
  if (phase_ == Phase::stopping) return;
  enter(Phase::stopping);
  stop_signal_ = std::clamp(signalled.signal, 1, NSIG - 1);
  report_.lost_node = node_rank;
  outgoing_.push_back({.message = Stop{.signal = stop_signal_, .node_rank = node_rank}});
  if (nodes_with_ranks_ == 0) finish_stopped();
}

void Coordinator::enter(Phase phase, Deadline deadline) {
  phase_ = phase;
  phase_deadline_ = deadline;
}

void Coordinator::welcome_all() {
  int world_size = 0;
  for (Node& node : nodes_) {
    node.first_rank = std::exchange(world_size, world_size + node.join->nproc_per_node);
  }
  for (int i = 0; i < settings_.nnodes; ++i) {
    // Node 0 did not dial, and learns its own address from a node that did.
    const Join& dialler = *nodes_[i == 0 ? settings_.nnodes - 1 : i].join;
    outgoing_.push_back({i, Welcome{nodes_[i].first_rank, world_size, settings_.launch_id,
                                    dialler.master_ip, i, settings_.token, settings_.store_port}});
  }
}

void Coordinator::start_attempt(int attempt, Time now) {
  enter(Phase::running);
  report_.outcome = Outcome::running;
  report_.attempt = attempt;
  attempt_started_at_ = now;
  attempt_hung_ = false;
  rank_ends_.clear();
  for (Node& node : nodes_) {
    node.has_ranks = true;
    node.answered_at = now;
  }
  nodes_with_ranks_ = settings_.nnodes;
  tracker_.attempt_started(now);
  outgoing_.push_back({.message = Start{attempt}});
}

void Coordinator::halt(const Halt& halt) {
  enter(Phase::halting);
  attempt_hung_ = halt.is_hang;
  outgoing_.push_back({.message = halt});
}

void Coordinator::release(Node& node, Time now) {
  if (std::exchange(node.has_ranks, false) && --nodes_with_ranks_ == 0) conclude_attempt(now);
}

// Only here is anything charged: every agent has answered, and none was signalled.
void Coordinator::conclude_attempt(Time now) {
  tracker_.sample();
  if (phase_ == Phase::stopping) return finish_stopped();
  if (std::ranges::all_of(rank_ends_, [](auto& rank) { return rank.fate == Fate::succeeded; })) {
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
  const RankEnd cause =
      attempt_hung_ ? root_cause_of_hang(rank_ends_) : root_cause_of_failure(rank_ends_);
  protocol::Failure failure = cause.failure;
  failure.attempt = report_.attempt;
  // A launcher under the agent may have named a rank of another node.
  if (failure.rank) {
    const auto next = std::ranges::upper_bound(nodes_, *failure.rank, {}, &Node::first_rank);
    failure.node_rank = static_cast<int>(next - nodes_.begin()) - 1;
  }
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
  const bool got_further = step > std::exchange(step_at_last_failure_, step);
  if (got_further || now - attempt_started_at_ >= kHealthyAttempt) quick_failures_ = 0;
  const Seconds delay = std::min(backoff(quick_failures_++), settings_.restart.max_backoff);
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
  constexpr int kMaxNamed = 8;
  std::string missing;
  for (int i = 0, named = 0; i < settings_.nnodes && named <= kMaxNamed; ++i) {
    if (is_member(i)) continue;
    if (!report_.lost_node) report_.lost_node = i;
    missing += (named > 0 ? ", " : "") + (named < kMaxNamed ? std::to_string(i) : "...");
    ++named;
  }
  report_.never_joined = true;
  finish(Outcome::peer_lost,
         strformat("only {} of {} nodes joined within {:g} s; missing: {}", joined_,
                   settings_.nnodes, settings_.join_timeout->count(), missing),
         1);
}

Seconds Coordinator::ping_interval() const {
  return std::min({Seconds(1), settings_.peer_timeout / 4,
                   settings_.restart.hang_timeout.value_or(Seconds::max()) / 4});
}

void Coordinator::ping(Time now) {
  next_ping_ = after(now, ping_interval());
  // Counted in pings rather than seconds, so that a pause of this process condemns nobody.
  // Node 0 is this process.
  for (int i = 1; i < settings_.nnodes && phase_ != Phase::finished; ++i) {
    if (is_member(i) && nodes_[i].unanswered_pings++ * ping_interval() >= settings_.peer_timeout) {
      lose(i, strformat("was silent for {:g} s", settings_.peer_timeout.count()), now);
    }
  }
  if (phase_ == Phase::finished) return;
  tracker_.sample();
  if (phase_ == Phase::running && is_hung()) halt({.attempt = report_.attempt, .is_hang = true});
  outgoing_.push_back({.message = Ping{}});
}

// Every node must have vouched for the silence: one that does not answer is lost, not hung.
bool Coordinator::is_hung() const {
  if (!settings_.restart.hang_timeout) return false;
  const Time limit = after(tracker_.last_progress(), *settings_.restart.hang_timeout);
  return std::ranges::all_of(
      nodes_, [&](const Node& node) { return !node.has_ranks || node.answered_at >= limit; });
}

}  // namespace rankwise::agent
