#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"

/// What /proc tells about processes. One that is gone gives an empty answer.
namespace rankwise::agent {

/// False without a /proc of this PID namespace. Nothing else here finds anything then.
bool can_see_processes();

/// Parents before their children, zombies included.
std::vector<pid_t> descendants_of(pid_t root);

/// Kills and reaps until this process, a subreaper, has no descendant but `spared` and theirs.
void kill_all_descendants(const std::vector<pid_t>& spared = {});

/// Whether a local connection comes from this user, or from a descendant, whose entry point may
/// have changed user on its way to the script.
bool is_from_a_rank(const Fd& connection);

pid_t parent_of(pid_t pid);
/// Its arguments, each ended by a null byte.
std::string command_of(pid_t pid);
bool is_running(pid_t pid);
/// By a signal or a debugger.
bool is_stopped(pid_t pid);
bool catches_signal(pid_t pid, int signal);
/// As it was when the process was executed.
std::optional<std::string> variable_of(pid_t pid, std::string_view name);

/// How many processes of this cgroup the kernel has killed for memory.
std::int64_t oom_kill_count();

}  // namespace rankwise::agent
