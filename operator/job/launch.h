#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "job/launcher_call.h"

namespace rankwise::job {

enum class Launch { ranks, node, direct };

std::string_view name_of(Launch launch);
/// Empty for Auto.
std::optional<Launch> parse_launch(std::string_view name);

/// Node for a known launcher and Ranks for Python, going by the program in command position, also
/// inside `sh -c` and behind wrappers such as `timeout`. Empty for anything else, which may or may
/// not hide a launcher.
std::optional<Launch> detect_launch(const std::vector<std::string>& command_line);
std::vector<LauncherCall> find_launchers(const std::vector<std::string>& command_line);

}  // namespace rankwise::job
