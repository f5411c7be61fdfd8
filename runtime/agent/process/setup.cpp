#include "agent/process/setup.h"

#include <sys/wait.h>

#include <csignal>

#include "agent/output/report_file.h"
#include "base/errors.h"
#include "base/log.h"
#include "base/process.h"

namespace rankwise::agent {

std::optional<LaunchResult> run_setup(const LaunchOptions& options,
                                      const Environment& environment) {
  if (options.setup.empty()) return std::nullopt;
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGCHLD}) ::sigaddset(&signals, signal);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  pid_t pid = 0;
  try {
    pid =
        spawn({.arguments = options.setup, .environment = environment, .own_process_group = true});
  } catch (const SystemError& error) {
    log_error("setup.command: {}", error.what());
    return LaunchResult{.exit_code = error.code() == ENOENT ? 127 : 126};  // as in a shell
  }
  int status = 0;
  while (::waitpid(pid, &status, WNOHANG) == 0) {
    const int signal = ::sigwaitinfo(&signals, nullptr);
    if (signal < 0 || signal == SIGCHLD) continue;
    ::kill(-pid, signal);
    write_report_file(options, {.outcome = protocol::Outcome::stopped,
                                .attempt = options.first_attempt,
                                .restarts = options.restart.already_charged,
                                .lost_node = options.node_rank});
    return LaunchResult{.exit_code = 128 + signal};
  }
  if (status == 0) return std::nullopt;
  // It leaves no report, so the operator charges the pod and quotes the end of its log.
  log_error("setup.command {}", describe_exit(status));
  return LaunchResult{.exit_code = exit_code_of(status)};
}

}  // namespace rankwise::agent
