#include "cli/local/machine.h"

#include <unistd.h>

#include <filesystem>
#include <random>

#include "base/gpus.h"
#include "base/strformat.h"
#include "cli/terminal.h"
#include "net/socket.h"

namespace rankwise::cli {
namespace {

namespace fs = std::filesystem;

/// Below the range of outgoing connections, which could take a port before the job does.
int free_master_port() {
  std::random_device random;
  for (int tries = 1;; ++tries) {
    const int port = std::uniform_int_distribution(20000, 29000)(random);
    try {
      for (int offset = -2; offset <= 1; ++offset) listen_tcp(port + offset);
      return port;
    } catch (const Error&) {
      if (tries == 100) throw;
    }
  }
}

std::vector<std::string> gpus_to_share() {
  const auto chosen = get_variable("CUDA_VISIBLE_DEVICES");
  return chosen ? split(*chosen == "-1" ? "" : *chosen, ',') : visible_gpus({});
}

}  // namespace

Machine examine_machine() {
  std::random_device random;
  return {current_environment(), free_master_port(), gpus_to_share(),
          strformat("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random())};
}

std::string find_launcher() {
  std::vector<std::string> folders = split(get_variable("PATH").value_or(""), ':');
  std::error_code ignored;
  folders.insert(folders.begin(), fs::read_symlink("/proc/self/exe", ignored).parent_path());
  for (const std::string& folder : folders) {
    const fs::path program = fs::absolute(fs::path(folder) / "rankwise");
    if (::access(program.c_str(), X_OK) == 0 && fs::is_regular_file(program, ignored))
      return program;
  }
  throw ConfigError("cannot find the `rankwise` program beside this one or on PATH");
}

}  // namespace rankwise::cli
