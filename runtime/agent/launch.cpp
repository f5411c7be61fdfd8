#include "agent/launch.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <csignal>

#include "agent/link/coordinator_link.h"
#include "agent/link/server.h"
#include "agent/node/node.h"
#include "agent/output/report_file.h"
#include "agent/process/attempt.h"
#include "agent/process/gpu_check.h"
#include "agent/process/health_check.h"
#include "agent/process/preload.h"
#include "agent/process/process_tree.h"
#include "agent/process/setup.h"
#include "agent/process/signals.h"
#include "base/log.h"
#include "base/system.h"
#include "net/socket.h"
#include "protocol/agent_command.h"
#include "protocol/variables.h"

namespace rankwise::agent {
namespace {

constexpr int kTimedOutExitCode = 124;
/// How long node 0 stays for the others to read their last message.
constexpr Seconds kLinger{5};
/// How long a launch that was told to stop waits for a reader of its output.
constexpr Seconds kHurriedDrain{0.5};
constexpr Seconds kLogReaderPatience{30};

// Otherwise a socket of ours would become a rank's standard input or output.
void open_closed_standard_streams() {
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
}

// After the keeper has forked, so that ranks keep the limit that the user set.
void raise_descriptor_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

Programs programs_of(const LaunchOptions& options) {
  Programs programs{.file = options.program,
                    .rank_command = options.command,
                    .check_command = options.health_check,
                    .environment = node_environment(options, current_environment())};
  if (options.preload.empty()) return programs;
  const auto command = preload_command(options.command, options.preload);
  if (options.once_per_node) {
    log_warning("ranks start cold: preload cannot reach the ranks of another launcher");
  } else if (!command) {
    log_warning("ranks start cold: preload needs a command of the form `python SCRIPT`");
  } else {
    programs.preload_command = *command;
  }
  return programs;
}

Fd reserve_store_port(const LaunchOptions& options) {
  const bool is_chosen =
      get_variable(protocol::kStorePort) || options.environment.contains(protocol::kStorePort);
  return options.nnodes == 1 || options.node_rank != 0 || options.in_pod || is_chosen
             ? Fd()
             : reserve_tcp(0);
}

Assignment shared_by_all(const LaunchOptions& options, const Fd& store_port) {
  const bool needs_token = options.nnodes > 1 && options.token.empty();
  return {.launch_id = (options.run_id.empty() ? "" : options.run_id + "-") + random_name(),
          .token = needs_token ? random_name() + random_name() : "",
          .store_port = store_port ? std::optional(bound_port(store_port)) : std::nullopt,
          .work = options.work,
          .divergences = options.divergences};
}

Seconds wall_offset() {
  return std::chrono::system_clock::now().time_since_epoch() - Clock::now().time_since_epoch();
}

/// The event loop of one node.
class Launch final : Machine {
 public:
  Launch(const LaunchOptions& options, Workspace& workspace, Signals& signals, Keeper keeper,
         bool preloads)
      : options_(options),
        workspace_(workspace),
        signals_(signals),
        signal_watch_(reactor_, signals.fd(), [this] { read_signals(); }),
        console_(reactor_),
        spawner_(std::in_place, reactor_, console_, std::move(keeper)),
        vaults_(reactor_, console_),
        cache_(console_, options),
        store_port_(reserve_store_port(options)),
        link_(reactor_, console_, options,
              [this](const Join& join) { return server_->connect_own_agent(join); }),
        member_(options, shared_by_all(options, store_port_), *this, link_, Clock::now(),
                wall_offset()),
        node_(member_.node()),
        server_(std::in_place, reactor_, console_, options, member_, cache_, workspace_),
        timeout_at_(deadline_after(options.timeout.value_or(Seconds::max()))) {
    if (preloads) spawner_->start_preloading();
    if (options.parent_fd < 0) return;
    parent_watch_.emplace(reactor_, options.parent_fd, [this] {
      parent_watch_.reset();
      stop(SIGTERM, Seconds(0));
    });
  }

  LaunchResult run() {
    try {
      while (!node_.result()) take_turn();
    } catch (const KeeperLost& error) {
      node_.abandon(error.what());
    }
    LaunchResult result = *node_.result();
    if (timed_out_ && result.report.outcome == protocol::Outcome::stopped) {
      result = {kTimedOutExitCode, true, timeout_message(), result.report};
    }
    await_last_snapshot(result.report);
    if (options_.on_report) options_.on_report(result.report);
    spawner_.reset();
    wind_down();
    if (options_.in_pod) await_log_reader();
    return result;
  }

 private:
  NodeServices services() { return {options_, reactor_, console_, *spawner_, vaults_}; }

  std::unique_ptr<Ranks> start_ranks(const Start& start) override {
    cache_.note_ranks();
    if (options_.marks_attempts) {
      console_.write(console_.out(),
                     strformat("{}{}{}\n", console_.out()->open_line_of != nullptr ? "\n" : "",
                               protocol::kAttemptMark, start.attempt));
      console_.out()->open_line_of = nullptr;
    }
    workspace_.require(start.assignment.code, start.assignment.code_revision);
    workspace_.advance({console_, *spawner_, true, link_.remote()}, Clock::now());
    return std::make_unique<Attempt>(services(), start, node_.report(Clock::now()).failures);
  }

  std::unique_ptr<HealthCheck> start_check() override {
    return std::make_unique<CheckProcess>(services());
  }

  void expect_code(const std::string& version) override { workspace_.expect(version); }

  std::vector<std::string> vault_addresses() const override { return vaults_.addresses(); }

  bool is_warm() const override {
    return spawner_->is_warm() && (cache_.is_warm() || !link_.remote());
  }

  void say(LogLevel level, std::string message) override {
    console_.say(level, std::move(message));
  }

  void save_report(const protocol::Report& report) override {
    next_report_ = {};  // failures can follow each other quickly
    if (const auto problem = write_report_file(options_, report)) say(LogLevel::warning, *problem);
  }

  void take_turn() {
    const Time now = Clock::now();
    if (now >= timeout_at_) {
      timeout_at_ = kNoDeadline;
      timed_out_ = !node_.is_stopping();
      console_.say(LogLevel::error, timeout_message());
      stop(SIGTERM, options_.grace_period);
    }
    if (console_.reader_has_left() && !node_.is_stopping()) stop(SIGTERM, options_.grace_period);
    Deadline next = std::min({timeout_at_, spawner_->advance(now),
                              cache_.advance(now, options_.in_pod ? link_.remote() : std::nullopt),
                              node_.advance(now)});
    next = std::min(
        {next, server_->advance(now), vaults_.advance(now),
         workspace_.advance({console_, *spawner_, node_.has_ranks(), link_.remote()}, now)});
    if (options_.on_report && now >= next_report_) {
      next_report_ = after(now, Seconds(1));
      options_.on_report(member_.report(now));
    }
    if (!node_.result()) reactor_.wait(next);
  }

  void read_signals() {
    while (const std::optional<int> signal = signals_.next()) {
      if (*signal == SIGUSR1 || *signal == SIGUSR2) {
        node_.signal_ranks(*signal);
      } else {
        // A second Ctrl-C means now. A second SIGTERM does not: schedulers repeat theirs.
        const bool is_impatient = *signal == SIGINT && std::exchange(was_interrupted_, true);
        stop(*signal, is_impatient ? Seconds(0) : options_.grace_period);
      }
    }
  }

  void stop(int signal, Seconds grace_period) {
    const Seconds patience = node_.result() && !vaults_.is_busy()
                                 ? kHurriedDrain
                                 : std::max(grace_period, kHurriedDrain);
    exit_by_ = std::min(exit_by_, deadline_after(patience));
    if (!node_.result()) node_.stop(signal, grace_period, Clock::now());
  }

  void await_last_snapshot(protocol::Report& report) try {
    vaults_.order(protocol::kLeaveOrder);
    const std::optional<std::int64_t> cut_short = report.save_cut_short;
    protocol::Report written = report;
    for (Time now = Clock::now();; now = Clock::now()) {
      // As if the write will not end in time, in case SIGKILL comes first.
      const protocol::VaultNews news = vaults_.news();
      report.save_cut_short = news.unsaved_step ? news.unsaved_step : cut_short;
      if (news.saved_step && report.progress)
        report.progress->safety = {news.saved_step, news.saved_step, news.problem};
      if (std::exchange(written, report) != report) save_report(report);
      if (!vaults_.is_busy() || now >= exit_by_ - kHurriedDrain / 2) break;
      if (news.unsaved_step) server_->note_flushing();
      reactor_.wait(
          std::min({server_->advance(now), vaults_.advance(now), deadline_after(Seconds(0.1))}));
    }
    if (const protocol::VaultNews news = vaults_.news(); news.unsaved_step) {
      say(LogLevel::error,
          news.problem.empty()
              ? strformat("the snapshot of step {} did not reach storage within the grace period",
                          *news.unsaved_step)
              : news.problem);
    }
  } catch (const KeeperLost&) {
    return;  // and the vaults with it
  }

  void wind_down() {
    const Deadline linger_until = deadline_after(kLinger);
    for (Time now = Clock::now(); now < exit_by_; now = Clock::now()) {
      if (server_) server_->advance(now);
      if (server_ && (now >= linger_until || !server_->has_remote_agents())) server_.reset();
      if (console_.is_drained() && !server_) return;
      reactor_.wait(server_ ? std::min(linger_until, exit_by_) : exit_by_);
    }
  }

  // A busy container runtime gives up on what it has not read soon after PID 1 exits.
  void await_log_reader() {
    const Deadline deadline = deadline_after(kLogReaderPatience);
    while (console_.has_unread_output() && Clock::now() < std::min(deadline, exit_by_)) {
      reactor_.wait(deadline_after(Seconds(0.005)));
    }
  }

  std::string timeout_message() const {
    return strformat("the launch did not finish within {:g} s", options_.timeout->count());
  }

  const LaunchOptions& options_;
  Workspace& workspace_;
  Signals& signals_;
  Reactor reactor_;
  Watch signal_watch_;
  std::optional<Watch> parent_watch_;
  Console console_;
  std::optional<Spawner> spawner_;
  Vaults vaults_;
  CacheSharing cache_;
  /// Held for the ranks' store.
  Fd store_port_;
  CoordinatorLink link_;
  Member member_;
  Node& node_;
  std::optional<Server> server_;

  Deadline timeout_at_;
  Time next_report_;
  Deadline exit_by_ = kNoDeadline;
  bool timed_out_ = false;
  bool was_interrupted_ = false;
};

}  // namespace

LaunchResult launch(const LaunchOptions& options) {
  check_options(options);
  open_closed_standard_streams();
  if (options.nnodes > 1 && options.token.empty()) {
    log_warning(
        "anyone who can reach port {} of node 0 and knows this command can take the place "
        "of a node that has not joined yet; set RANKWISE_TOKEN",
        agent_port_of(options));
  }
  if (!can_see_processes()) {
    log_warning("/proc is missing, so processes that leave a rank's group will not be killed");
  }
  Workspace workspace(options);
  const Programs programs = programs_of(options);
  if (std::optional<LaunchResult> ended = run_setup(options, programs.environment)) return *ended;
  Signals signals;
  if (!options.gpu_checker.empty()) check_gpus(options.gpu_checker, programs.environment);
  Keeper keeper = start_keeper(programs);
  raise_descriptor_limit();
  return Launch(options, workspace, signals, std::move(keeper), !programs.preload_command.empty())
      .run();
}

}  // namespace rankwise::agent
