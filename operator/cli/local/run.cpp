#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>

#include "base/errors.h"
#include "base/fd.h"
#include "base/strformat.h"
#include "base/wait.h"
#include "cli/local/machine.h"
#include "cli/manifest/check.h"

namespace rankwise::cli {
namespace {

using namespace std::chrono_literals;

/// Agents end together, unless one never got as far as meeting the others.
constexpr auto kStragglerWait = 5s;

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

/// Not `spawn`, which cannot tie the child's life to ours. This process has one thread.
pid_t start_agent(const std::string& program, NodeCommand node) {
  node.arguments.insert(node.arguments.begin(), program);
  std::vector<std::string> variables;
  for (const auto& [name, value] : node.environment)
    variables.push_back(strformat("{}={}", name, value));
  const pid_t parent = ::getpid();
  const pid_t child = ::fork();
  if (child < 0) throw_errno("cannot start a node");
  if (child > 0) return child;
  sigset_t none;
  sigemptyset(&none);
  std::signal(SIGPIPE, SIG_DFL);
  // In a group of its own, Ctrl-C reaches it once, through us. There it must not read the terminal.
  if (::prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && ::getppid() == parent && ::setpgid(0, 0) == 0 &&
      ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) == 0 &&
      ::sigprocmask(SIG_SETMASK, &none, nullptr) == 0 &&
      (node.folder.empty() || ::chdir(node.folder.c_str()) == 0)) {
    ::execve(program.c_str(), pointers_to(node.arguments).data(), pointers_to(variables).data());
  }
  std::perror("error: cannot start a node");
  ::_exit(kExitError);
}

Fd take_over_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP}) sigaddset(&signals, signal);
  std::signal(SIGCHLD, SIG_DFL);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  Fd descriptor(::signalfd(-1, &signals, SFD_CLOEXEC));
  if (!descriptor) throw_errno("cannot wait for signals");
  return descriptor;
}

/// The agents of one job, each standing in for a pod.
class LocalJob {
 public:
  LocalJob(const std::string& program, const LocalPlan& plan) {
    for (const NodeCommand& node : plan.nodes) agents_.insert(start_agent(program, node));
  }

  /// Waits for all to end, and returns our exit code.
  int supervise(Deadline deadline) {
    while (!agents_.empty()) {
      signalfd_siginfo received{};
      if (!wait_for(signals_.get(), POLLIN, deadline)) {
        if (code_ == kExitSuccess) print_error("the job ran past activeDeadlineSeconds");
        stop(SIGTERM, kExitFailure);
        deadline = kNoDeadline;
      } else if (::read(signals_.get(), &received, sizeof(received)) <= 0) {
        throw_errno("cannot read a signal");
      } else if (const auto signal = static_cast<int>(received.ssi_signo); signal != SIGCHLD) {
        stop(signal, 128 + signal);
      } else if (!reap() && code_ == kExitSuccess) {
        code_ = kExitFailure;
        deadline = Clock::now() + kStragglerWait;
      }
    }
    return code_;
  }

 private:
  void stop(int signal, int code) {
    for (const pid_t agent : agents_) ::kill(agent, signal);
    if (code_ == kExitSuccess) code_ = code;
  }

  /// False if an agent that has ended failed.
  bool reap() {
    bool succeeded = true;
    int status = 0;
    for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      if (agents_.erase(pid) > 0 && status != 0) succeeded = false;
    }
    return succeeded;
  }

  Fd signals_ = take_over_signals();
  std::set<pid_t> agents_;
  int code_ = kExitSuccess;
};

}  // namespace

int run_locally(const CommonOptions& common, const Size& size) {
  const std::vector<Json> jobs = read_runnable_jobs(common, size);
  if (jobs.empty()) return kExitFailure;
  if (jobs.size() > 1)
    throw ConfigError(strformat("run takes one TrainingJob, and was given {}", jobs.size()));
  // No operator would change its size.
  Json fixed = jobs.front();
  job::put(fixed, {"spec", "nodes"}, job::parse_job(fixed).spec.nodes);
  job::put(fixed, {"spec", "elastic"}, nullptr);
  const job::Job job = job::parse_job(fixed);
  const LocalPlan plan = plan_locally(job, examine_machine());
  for (const std::string& warning : plan.warnings) print_warning(warning);
  const Deadline deadline =
      job.spec.active_deadline ? deadline_after(*job.spec.active_deadline) : kNoDeadline;
  return LocalJob(find_launcher(), plan).supervise(deadline);
}

}  // namespace rankwise::cli
