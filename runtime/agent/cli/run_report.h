#pragma once

#include <string>

#include "agent/launch.h"

namespace rankwise::agent {

/// Launches, and keeps the page at `path` up to date. Throws at once if it cannot be written.
LaunchResult launch_with_report(LaunchOptions options, const std::string& path);

}  // namespace rankwise::agent
