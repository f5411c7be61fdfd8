#include "agent/process/signalling.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "agent/process/process_tree.h"

namespace rankwise::agent {
namespace {

bool mentions(const std::string& command, std::string_view text) {
  return command.find(text) != std::string::npos;
}

/// A fork that has executed nothing, or one of multiprocessing's interpreters.
bool is_worker(pid_t pid, pid_t parent) {
  const std::string command = command_of(pid);
  return command == command_of(parent) || mentions(command, "from multiprocessing.");
}

}  // namespace

bool tidies_up(pid_t pid) {
  const std::string command = command_of(pid);
  return mentions(command, ".resource_tracker import main") ||
         command.substr(0, command.find('\0')).ends_with("torch_shm_manager");
}

void ProcessGroup::signal(pid_t leader, int signal, const std::vector<pid_t>& candidates) {
  std::vector<pid_t> targets;
  std::set<pid_t> spared;
  for (const pid_t pid : candidates) {
    if (::getpgid(pid) != leader) continue;
    const pid_t parent = parent_of(pid);
    if (pid != leader && tidies_up(pid)) {
      spared.insert(pid);
    } else if (pid != leader && signal != SIGKILL && is_worker(pid, parent) &&
               (spared.contains(parent) || catches_signal(parent, signal))) {
      spared.insert(pid);
      if (signal != SIGUSR1 && signal != SIGUSR2) owed_.push_back({pid, parent, signal});
    } else {
      targets.push_back(pid);
    }
  }
  // All at once where that is possible, so that no new fork slips past.
  if (spared.empty()) targets = {-leader};
  if (::getpgid(leader) != leader) targets.push_back(leader);  // it has left its group
  for (const pid_t target : targets) ::kill(target, signal);
}

void ProcessGroup::signal_orphans() {
  std::erase_if(owed_, [](const Owed& owed) {
    if (!is_running(owed.worker)) return true;
    if (parent_of(owed.worker) == owed.parent) return false;
    ::kill(owed.worker, owed.signal);
    return true;
  });
}

}  // namespace rankwise::agent
