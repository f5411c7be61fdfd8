#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "base/environment.h"

namespace rankwise {

struct SpawnOptions {
  /// arguments[0] is looked up on PATH unless `program` is given.
  std::vector<std::string> arguments;
  std::string program;
  Environment environment;
  /// The child's descriptor number to ours. It inherits these, 0 to 2, and nothing else.
  std::map<int, int> descriptors;
  bool own_process_group = false;
};

/// Executes a program with default signal handling and returns its pid. Copies no page tables, so
/// it is quick and safe in a large threaded process. Throws SystemError if it cannot start.
pid_t spawn(const SpawnOptions& options);

/// A shell's code for a waitpid status: the exit code, or 128 plus the signal.
int exit_code_of(int wait_status);
/// Such as "exited with code 3" or "was killed by SIGKILL".
std::string describe_exit(int wait_status);

/// Whether a program's name or path is that of a Python interpreter, such as "python3.13t".
bool is_python(std::string_view program);

}  // namespace rankwise
