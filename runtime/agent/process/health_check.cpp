#include "agent/process/health_check.h"

#include <csignal>

#include "base/errors.h"
#include "base/process.h"
#include "base/strformat.h"

namespace rankwise::agent {

CheckProcess::CheckProcess(const NodeServices& services)
    : services_(services),
      output_(services.reactor, services.console, {.prefix = "[health check] "}),
      deadline_(deadline_after(services.options.health_check_timeout)) {
  auto [out, err] = output_.take_writers();
  child_ = services.spawner.start({}, std::move(out), std::move(err), kCheckRequest);
}

Deadline CheckProcess::advance(Time now) {
  const Deadline next = std::min(deadline_, output_.advance(now));
  const LaunchOptions& options = services_.options;
  const int code = exit_code_of(child_->wait_status);
  if (child_->start_error != 0) {
    fail(SystemError("cannot start " + options.health_check.front(), child_->start_error).what(),
         true);
  } else if (child_->ended_at && code != 0) {
    // A shell's codes for a command that it cannot run.
    fail(describe_exit(child_->wait_status), code == 126 || code == 127);
  } else if (now >= deadline_) {
    fail(strformat("did not end within {:g} s", options.health_check_timeout.count()));
  } else if (child_->ended_at) {
    // What it left running may hold a GPU.
    const std::vector<pid_t> left = services_.attempt_processes();
    for (const pid_t pid : left) ::kill(pid, SIGKILL);
    if (!left.empty()) return after(now, Seconds(0.01));
    output_.drain();
    result_.emplace();
  }
  return next;
}

void CheckProcess::fail(const std::string& how, bool could_not_run) {
  output_.drain();
  const std::string tail = without_token(output_.transcript().log_tail(), services_.options);
  result_ = {strformat("{}{}the health check {}", tail, tail.empty() ? "" : "\n", how),
             could_not_run};
}

}  // namespace rankwise::agent
