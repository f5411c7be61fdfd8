#include "agent/cli/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <sstream>

#include "agent/cli/flags.h"
#include "base/environment.h"
#include "base/gpus.h"

namespace rankwise::agent {
namespace {

bool is_on_path(const std::string& program) {
  std::istringstream folders(get_variable("PATH").value_or("/bin:/usr/bin"));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (::access(folder.append("/").append(program).c_str(), X_OK) == 0) return true;
  }
  return false;
}

// An index or a UUID, unlike -1 or Slurm's NoDevFiles.
bool names_a_gpu(const std::string& entry, int present) {
  std::string word;
  std::istringstream(entry) >> word;
  if (word.starts_with("GPU-") || word.starts_with("MIG-")) return present > 0;
  return std::isdigit(word[0]) != 0 && std::strtol(word.c_str(), nullptr, 10) < present;
}

}  // namespace

std::string python_program() {
  std::string chosen = get_variable("PYTHON_EXEC").value_or("");
  if (!chosen.empty()) return chosen;
  return is_on_path("python") ? "python" : "python3";
}

std::vector<std::string> with_python_for_script(std::vector<std::string> command) {
  if (command.empty() || !command[0].ends_with(".py")) return command;
  const bool is_installed = ::access(command[0].c_str(), F_OK) != 0 && is_on_path(command[0]);
  if (!is_installed) command.insert(command.begin(), python_program());
  return command;
}

int cpu_count() {
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return static_cast<int>(::sysconf(_SC_NPROCESSORS_ONLN));
}

int gpu_count() {
  const int present = count_gpu_files();
  const auto visible = get_variable("CUDA_VISIBLE_DEVICES");
  if (!visible) return present;
  // Under WSL, one device file stands for any number of GPUs.
  const int most = ::access("/dev/dxg", F_OK) == 0 ? kMaxProcessesPerNode : present;
  // CUDA ignores the list from its first invalid entry on.
  const std::vector<std::string> entries = split_at_commas(*visible);
  const auto is_valid = [&](const std::string& entry) { return names_a_gpu(entry, most); };
  return static_cast<int>(std::ranges::find_if_not(entries, is_valid) - entries.begin());
}

}  // namespace rankwise::agent
