#pragma once

#include <optional>

#include "agent/launch.h"

namespace rankwise::agent {

/// Runs `setup.command`, if there is one. Returns how the launch ends if that failed or was told to
/// stop. What it leaves running lives as long as the pod. Call it before any thread starts.
std::optional<LaunchResult> run_setup(const LaunchOptions& options, const Environment& environment);

}  // namespace rankwise::agent
