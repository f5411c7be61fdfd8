#include "agent/process/keeper.h"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <set>
#include <sstream>

#include "agent/process/process_tree.h"
#include "base/descriptors.h"
#include "base/errors.h"
#include "base/process.h"
#include "base/strformat.h"
#include "base/wait.h"
#include "net/descriptor_passing.h"

namespace rankwise::agent {
namespace {

class KeeperProcess {
 public:
  KeeperProcess(const Programs& programs, Fd socket)
      : programs_(programs), socket_(std::move(socket)) {}

  [[noreturn]] void run() {
    int code = 0;
    try {
      serve();
    } catch (const std::exception&) {
      code = 1;  // the agent is gone, or learns of this when the socket closes
    }
    for (const pid_t leader : children_) ::kill(-leader, SIGKILL);
    kill_all_descendants();
    ::_exit(code);
  }

 private:
  void serve() {
    // Out of reach of the terminal, and of signals meant for the agent's group or name.
    ::setsid();
    ::prctl(PR_SET_NAME, "rank-keeper");
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    sigset_t signals;
    ::sigfillset(&signals);
    ::sigprocmask(SIG_SETMASK, &signals, nullptr);
    const Fd pending(::signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
    if (!pending) throw_errno("cannot watch signals");
    std::array<pollfd, 2> watched{{{socket_.get(), POLLIN}, {pending.get(), POLLIN}}};
    while (true) {
      ::poll(watched.data(), watched.size(), -1);
      signalfd_siginfo ignored;
      while (::read(pending.get(), &ignored, sizeof ignored) > 0) continue;
      reap();
      const std::optional<Parcel> request = receive_parcel(socket_, kMaxPacketBytes);
      if (request && request->bytes.empty()) return;
      if (request) send_parcel(socket_, start(*request));
    }
  }

  void reap() {
    int status = 0;
    for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      children_.erase(pid);
      send_parcel(socket_, strformat("exited {} {}", pid, status));
    }
  }

  std::string start(const Parcel& request) {
    std::istringstream fields(request.bytes);
    std::string kind, id;
    std::getline(std::getline(fields, kind, '\0'), id, '\0');
    SpawnOptions options{
        .arguments = kind == kRankRequest ? programs_.rank_command : programs_.preload_command,
        .program = programs_.file,
        .environment = programs_.environment,
        .own_process_group = true};
    if (kind == kCheckRequest) options.arguments = programs_.check_command;
    for (std::string name, value; std::getline(std::getline(fields, name, '='), value, '\0');) {
      (name[0] == kArgumentPrefix
           ? options.arguments.at(options.arguments.size() - std::stoul(name.substr(1)))
           : options.environment[name]) = value;
    }
    int target = STDOUT_FILENO;
    for (const Fd& descriptor : request.descriptors)
      options.descriptors[target++] = descriptor.get();
    try {
      return strformat("started {} {}", id, *children_.insert(spawn(options)).first);
    } catch (const SystemError& error) {
      return strformat("failed {} {}", id, error.code());
    }
  }

  const Programs& programs_;
  Fd socket_;
  std::set<pid_t> children_;
};

}  // namespace

Keeper start_keeper(const Programs& programs) {
  auto [ours, theirs] = packet_socket_pair();
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::vector<pid_t> bystanders = descendants_of(::getpid());
  const pid_t pid = ::fork();
  if (pid < 0) throw_errno("cannot fork");
  if (pid == 0) {
    ours.reset();
    KeeperProcess(programs, std::move(theirs)).run();
  }
  set_nonblocking(ours);
  return {pid, std::move(ours), std::move(bystanders)};
}

}  // namespace rankwise::agent
