#include "agent/process/attempt.h"

#include <algorithm>
#include <csignal>

#include "agent/cache/folder.h"
#include "agent/process/signalling.h"
#include "base/strformat.h"
#include "net/socket.h"
#include "protocol/heartbeat_page.h"

namespace rankwise::agent {
namespace {

/// How long a rank that was already failing may take to give its exit code.
constexpr Seconds kSparedFor{3};
constexpr Seconds kPollInterval{0.02};
constexpr Seconds kTimeToTidy{2};

int choose_master_port(const LaunchOptions& options) {
  // A new one each time: the last may have been given to someone else meanwhile.
  if (!options.master_port && options.nnodes == 1) return bound_port(listen_tcp(0));
  return master_port_of(options);
}

// An agent above this one, in a pod whose command is a launcher, wants the heartbeats too.
std::string with_outer_sockets(const std::string& own) {
  const std::string outer = get_variable(protocol::kAgentSocketsVariable).value_or("");
  return outer.empty() ? own : own + "," + outer;
}

/// A kill from outside says nothing about the state that the ranks had.
std::string own_failures(const std::vector<protocol::Failure>& failures) {
  std::string attempts;
  for (const protocol::Failure& failure : failures) {
    const bool was_killed =
        failure.reason != FailureReason::hang && failure.exit_code == 128 + SIGKILL;
    if (!was_killed && !failure.is_of_new_code) attempts += std::to_string(failure.attempt) + " ";
  }
  return attempts;
}

/// However the rank then ended: it may have caught the error, or run under another launcher.
void note_divergence(std::vector<RankEnd>& ends, const std::map<int, Heartbeat>& heartbeats) {
  for (const auto& [rank, heartbeat] : heartbeats) {
    if (!heartbeat.divergence) continue;
    const auto own =
        std::ranges::find(ends, rank, [](const RankEnd& end) { return end.failure.rank; });
    RankEnd& end = own != ends.end() ? *own : ends.front();
    end.fate = Fate::failed;
    end.first_sign = heartbeat.last_beat;
    end.description = strformat("reported a loss that stopped being finite at step {}",
                                heartbeat.divergence->step);
    end.failure.rank = rank;
    end.failure.reason = FailureReason::non_finite;
    end.failure.exit_code = 1;
    end.failure.divergence = heartbeat.divergence;
  }
}

}  // namespace

Attempt::Attempt(const NodeServices& services, const Start& start,
                 const std::vector<protocol::Failure>& earlier)
    : services_(services),
      number_(start.attempt),
      work_before_(start.assignment.work),
      heartbeats_(services.reactor, services.options.nproc_per_node) {
  const LaunchOptions& options = services.options;
  const AttemptIdentity identity{start.assignment,
                                 number_,
                                 choose_master_port(options),
                                 with_outer_sockets(heartbeats_.socket_name()),
                                 services.vaults.socket_name(),
                                 own_failures(earlier)};
  services.vaults.forget_losses();
  const int commands = options.once_per_node ? 1 : options.nproc_per_node;
  for (int local_rank = 0; local_rank < commands; ++local_rank) {
    ranks_.emplace_back(services_, identity, local_rank);
  }
}

void Attempt::signal(int signal) {
  for (Rank& rank : ranks_) rank.signal(signal);
}

void Attempt::stop(int signal) {
  is_stopping_ = true;
  services_.spawner.cancel_waiting();
  this->signal(signal);
}

void Attempt::halt(const Halt& halt, Time now) {
  if (killing_since_) return;
  if (halt.is_hang) {
    services_.console.say(LogLevel::warning, "the job has stopped making progress");
    inquiry_.emplace(services_.console, ranks_, services_.vaults);
    for (Rank& rank : ranks_) rank.expect_kill();
  } else if (halt.spare_before) {
    spare_before_ = halt.spare_before;
    spare_until_ = after(now, kSparedFor);
  } else {
    kill();
  }
}

void Attempt::kill() {
  if (killing_since_) return;
  next_sweep_ = *(killing_since_ = Clock::now());
  for (Rank& rank : ranks_) rank.expect_kill();
  services_.spawner.cancel_waiting();
  signal(SIGKILL);
}

Deadline Attempt::advance(Time now) {
  Deadline next = kNoDeadline;
  for (Rank& rank : ranks_) next = std::min(next, rank.advance(now));
  if (killing_since_) return std::min(next, sweep(now));
  if (inquiry_) {
    if (const std::optional<Deadline> again = inquiry_->advance(now)) return std::min(next, *again);
  } else if (spare_before_) {
    if (spare_the_failing(now)) return std::min(next, after(now, kPollInterval));
  } else if (!std::ranges::all_of(ranks_, &Rank::has_exited) || is_flushing()) {
    return next;
  } else if (is_stopping_ && !std::ranges::all_of(ranks_, &Rank::group_is_gone)) {
    // A shell dies of SIGTERM at once, while the script under it is saving.
    return std::min(next, after(now, kPollInterval));
  }
  kill();
  return sweep(Clock::now());
}

bool Attempt::is_flushing() {
  if (is_stopping_ || std::ranges::any_of(ranks_, &Rank::has_failed)) return false;
  if (!std::exchange(has_ordered_flush_, true)) services_.vaults.order(protocol::kFlushOrder);
  return services_.vaults.is_busy();
}

bool Attempt::spare_the_failing(Time now) {
  const std::map<int, Heartbeat> heartbeats = heartbeats_.read();
  bool any_is_spared = false;
  for (Rank& rank : ranks_) {
    if (rank.was_failing_before(*spare_before_, heartbeats)) {
      any_is_spared = true;
    } else {
      rank.expect_kill();
      rank.signal(SIGKILL);
    }
  }
  return any_is_spared && now < spare_until_;
}

Deadline Attempt::sweep(Time now) {
  const bool ranks_are_gone = std::ranges::all_of(ranks_, &Rank::has_exited);
  // The last rank's exit is worth a look at once.
  const bool is_news = ranks_are_gone && !std::exchange(ranks_were_gone_, true);
  if (now < next_sweep_ && !is_news) return next_sweep_;
  std::vector<pid_t> left = services_.attempt_processes();
  // A process can slip past one walk of the tree, by changing parent during it.
  if (left.empty()) left = services_.attempt_processes();
  const Seconds elapsed = now - *killing_since_;
  for (const pid_t pid : left) {
    if (elapsed >= kTimeToTidy || !tidies_up(pid)) ::kill(pid, SIGKILL);
  }
  is_over_ = ranks_are_gone && left.empty();
  return next_sweep_ = after(now, std::clamp(elapsed / 10, Seconds(0.002), Seconds(0.2)));
}

std::vector<RankFailed> Attempt::take_failures() {
  std::vector<RankFailed> failures;
  for (Rank& rank : ranks_) {
    if (!rank.has_exited() || !accounted_for_.insert(&rank).second) continue;
    if (is_stopping_ || inquiry_ || !rank.has_failed()) continue;
    const RankEnd end = rank.describe_end(heartbeats_.read());
    failures.push_back({number_, *end.first_sign, end.blames_peer, rank.failed_conclusively()});
  }
  return failures;
}

Seconds Attempt::time_since_kill(Time now) const { return now - killing_since_.value_or(now); }

bool Attempt::a_rank_left_on_a_stop() {
  if (killing_since_ || std::ranges::none_of(ranks_, &Rank::has_exited)) return false;
  return std::ranges::any_of(heartbeats_.read(),
                             [](const auto& entry) { return entry.second.has_stopped; });
}

std::string Attempt::last_output() {
  const auto wrote_at = [](Rank& rank) { return rank.output().transcript().last_output(); };
  return std::ranges::max_element(ranks_, {}, wrote_at)->log_tail();
}

std::optional<std::int64_t> Attempt::saving_step() {
  for (const auto& [rank, heartbeat] : heartbeats_.read()) {
    if (heartbeat.saving_step) return heartbeat.saving_step;
  }
  return std::nullopt;
}

Pulse Attempt::pulse() {
  Pulse pulse{.attempt = number_};
  for (Rank& rank : ranks_) {
    keep_latest(pulse.started, rank.started_at().value_or(Clock::now()));
    keep_earliest(pulse.first_output, rank.output().transcript().first_output());
    keep_latest(pulse.last_output, rank.output().transcript().last_output());
  }
  const std::map<int, Heartbeat> heartbeats = heartbeats_.read();
  for (const auto& [rank, heartbeat] : heartbeats) {
    keep_earliest(pulse.first_beat, heartbeat.first_beat);
    keep_latest(pulse.last_beat, heartbeat.last_beat);
    pulse.milestones.merge(heartbeat.milestones);
    pulse.ranks.push_back({.rank = rank,
                           .data_wait_share = heartbeat.data_wait_share,
                           .seconds_waited_for_peers = heartbeat.seconds_waited_for_peers});
    if (!heartbeat.progress) continue;
    pulse.ranks.back().step = heartbeat.progress->step;
    if (!says_more(*heartbeat.progress, pulse.progress)) continue;
    pulse.progress = heartbeat.progress;
    if (!heartbeat.first_beat || !heartbeat.last_beat) continue;
    const double elapsed =
        std::max(0.0, seconds_between(*heartbeat.first_beat, *heartbeat.last_beat));
    // The job's first warm-up is not lost to a fault.
    const double warming =
        work_before_.highest_step > 0 ? std::min(heartbeat.seconds_warming_up, elapsed) : 0;
    pulse.progress->work = work_before_.plus(heartbeat.first_step, heartbeat.progress->step,
                                             elapsed - warming, heartbeat.time_saving.count(),
                                             elapsed * heartbeat.data_wait_share.value_or(0));
    pulse.progress->work.add_warm_up(warming);
  }
  if (pulse.progress) pulse.progress->safety = heartbeats.begin()->second.safety;
  if (!has_ordered_flush_) return pulse;
  if (services_.vaults.is_busy()) pulse.last_beat = Clock::now();
  if (const auto saved = services_.vaults.news().saved_step; saved && pulse.progress)
    pulse.progress->safety = {.saved_step = saved};
  return pulse;
}

Ended Attempt::ended() {
  const std::map<int, Heartbeat> heartbeats = heartbeats_.read();
  Ended ended{.attempt = number_, .saving_step = saving_step()};
  if (inquiry_) ended.ranks = inquiry_->findings(heartbeats);
  for (Rank& rank : ranks_) {
    rank.output().drain();
    if (!inquiry_ || !inquiry_->covers(rank)) ended.ranks.push_back(rank.describe_end(heartbeats));
  }
  note_divergence(ended.ranks, heartbeats);
  if (std::ranges::any_of(ranks_, [](Rank& rank) { return rank.was_killed(); }))
    discard_unfinished_libraries(services_.options.cache_folder);
  // A job whose result is not in storage has not succeeded.
  if (const std::string problem = services_.vaults.news().problem;
      has_ordered_flush_ && !is_stopping_ && !problem.empty()) {
    RankEnd& first = ended.ranks.front();
    first.fate = Fate::failed;
    first.description = "ended, but " + problem;
    first.failure.exit_code = 1;
    first.failure.log_tail = problem;
  }
  return ended;
}

}  // namespace rankwise::agent
