#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rankwise::agent {

/// The texts of preload.py, preload_checks.py and preload_learning.py, with form feeds between.
std::string_view preload_script();

/// The command that runs preload.py, read from descriptor 4, in the interpreter and with the
/// options that `command` names. Empty unless that is `python [OPTIONS] SCRIPT|-m MODULE|-c CODE`.
std::optional<std::vector<std::string>> preload_command(const std::vector<std::string>& command,
                                                        const std::vector<std::string>& modules);

}  // namespace rankwise::agent
