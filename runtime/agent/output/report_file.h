#pragma once

#include <optional>
#include <string>

#include "agent/launch.h"

namespace rankwise::agent {

/// Replaces the pod's termination message, if there is one. Returns what went wrong.
std::optional<std::string> write_report_file(const LaunchOptions& options,
                                             const protocol::Report& report);

}  // namespace rankwise::agent
