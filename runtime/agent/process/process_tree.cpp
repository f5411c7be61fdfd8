#include "agent/process/process_tree.h"

#include <dirent.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <map>
#include <memory>
#include <sstream>

#include "base/strformat.h"
#include "base/system.h"
#include "base/wait.h"

namespace rankwise::agent {
namespace {

std::vector<pid_t> numbers_in_folder(const std::string& path) {
  std::vector<pid_t> numbers;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(::opendir(path.c_str()), ::closedir);
  while (const dirent* entry = folder ? ::readdir(folder.get()) : nullptr) {
    if (const int number = std::atoi(entry->d_name)) numbers.push_back(number);
  }
  return numbers;
}

/// The rest of the line that starts with `key`.
std::string field(const std::string& text, const std::string& key) {
  const std::size_t found = ("\n" + text).find("\n" + key);
  if (found == std::string::npos) return "";
  const std::size_t start = found + key.size();
  return text.substr(start, text.find('\n', start) - start);
}

std::string status_field(pid_t pid, const std::string& name) {
  return can_see_processes()
             ? field(read_small_file(strformat("/proc/{}/status", pid)), name + ":\t")
             : "";
}

void append_children(pid_t parent, std::vector<pid_t>& found) {
  for (const pid_t thread : numbers_in_folder(strformat("/proc/{}/task", parent))) {
    std::istringstream list(
        read_small_file(strformat("/proc/{}/task/{}/children", parent, thread)));
    for (pid_t child = 0; list >> child;) found.push_back(child);
  }
}

// For kernels that keep no lists of children: every process of the machine is read.
std::vector<pid_t> scan_for_descendants(pid_t root) {
  std::multimap<pid_t, pid_t> children;
  for (const pid_t pid : numbers_in_folder("/proc")) {
    children.emplace(parent_of(pid), pid);
  }
  std::vector<pid_t> found{root};
  for (std::size_t i = 0; i < found.size(); ++i) {
    while (const auto entry = children.extract(found[i])) found.push_back(entry.mapped());
  }
  return {found.begin() + 1, found.end()};
}

}  // namespace

bool can_see_processes() {
  static const bool answer = [] {
    std::array<char, 32> link{};
    return ::readlink("/proc/self", link.data(), link.size() - 1) > 0 &&
           std::atoi(link.data()) == ::getpid();
  }();
  return answer;
}

std::vector<pid_t> descendants_of(pid_t root) {
  if (!can_see_processes()) return {};
  static const bool has_lists = ::access("/proc/thread-self/children", R_OK) == 0;
  if (!has_lists) return scan_for_descendants(root);
  std::vector<pid_t> found;
  append_children(root, found);
  for (std::size_t i = 0; i < found.size(); ++i) append_children(found[i], found);
  return found;
}

void kill_all_descendants(const std::vector<pid_t>& spared) {
  // A process in uninterruptible sleep has its SIGKILL by then, and needs nothing more from us.
  const Deadline deadline = deadline_after(std::chrono::seconds(10));
  while (Clock::now() < deadline) {
    while (::waitpid(-1, nullptr, WNOHANG) > 0) continue;
    std::vector<pid_t> left = descendants_of(::getpid());
    for (const pid_t root : spared) {
      std::erase(left, root);
      for (const pid_t pid : descendants_of(root)) std::erase(left, pid);
    }
    if (left.empty()) return;
    for (const pid_t pid : left) ::kill(pid, SIGKILL);
    ::usleep(1000);
  }
}

bool is_from_a_rank(const Fd& connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return false;
  return peer.uid == ::geteuid() || std::ranges::count(descendants_of(::getpid()), peer.pid) > 0;
}

pid_t parent_of(pid_t pid) { return std::atoi(status_field(pid, "PPid").c_str()); }

std::string command_of(pid_t pid) { return read_small_file(strformat("/proc/{}/cmdline", pid)); }

bool is_running(pid_t pid) {
  const std::string state = status_field(pid, "State");
  return !state.empty() && state[0] != 'Z' && state[0] != 'X';
}

bool is_stopped(pid_t pid) {
  const std::string state = status_field(pid, "State");
  return state.starts_with('T') || state.starts_with('t');
}

bool catches_signal(pid_t pid, int signal) {
  return (std::strtoull(status_field(pid, "SigCgt").c_str(), nullptr, 16) >> (signal - 1) & 1) != 0;
}

std::optional<std::string> variable_of(pid_t pid, std::string_view name) {
  std::istringstream entries(read_small_file(strformat("/proc/{}/environ", pid)));
  const std::string prefix = strformat("{}=", name);
  for (std::string entry; std::getline(entries, entry, '\0');) {
    if (entry.starts_with(prefix)) return entry.substr(prefix.size());
  }
  return std::nullopt;
}

std::int64_t oom_kill_count() {
  const std::string groups = read_small_file("/proc/self/cgroup");
  std::string v1;
  if (const std::size_t at = groups.find(":memory:"); at != std::string::npos) {
    v1 = field(groups.substr(at), ":memory:");
  }
  // A container sees its own group at the root, whatever path the list gives.
  for (const std::string& path : {strformat("/sys/fs/cgroup{}/memory.events", field(groups, "0::")),
                                  strformat("/sys/fs/cgroup/memory{}/memory.oom_control", v1),
                                  std::string("/sys/fs/cgroup/memory.events"),
                                  std::string("/sys/fs/cgroup/memory/memory.oom_control")}) {
    const std::string count = field(read_small_file(path), "oom_kill ");
    if (!count.empty()) return std::atoll(count.c_str());
  }
  return 0;
}

}  // namespace rankwise::agent
