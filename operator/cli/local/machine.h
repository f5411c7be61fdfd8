#pragma once

#include <string>

#include "cli/local/node_command.h"

namespace rankwise::cli {

Machine examine_machine();

/// The `rankwise` beside this program, else on PATH. Throws ConfigError.
std::string find_launcher();

}  // namespace rankwise::cli
