#include "agent/cli/machine.h"

#include <sched.h>
#include <unistd.h>

#include <sstream>

#include "base/environment.h"

namespace rankwise::agent {
namespace {

bool is_on_path(const std::string& program) {
  std::istringstream folders(get_variable("PATH").value_or("/bin:/usr/bin"));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (::access(folder.append("/").append(program).c_str(), X_OK) == 0) return true;
  }
  return false;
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

}  // namespace rankwise::agent
