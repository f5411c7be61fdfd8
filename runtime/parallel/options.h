#pragma once

#include <optional>
#include <string>

#include "agent/launch.h"
#include "base/environment.h"
#include "rankwise/parallel.h"

namespace rankwise::parallel {

/// What a Parallel with `nproc_per_node` will start.
struct Plan {
  /// `environment` is only what is added to the caller's.
  agent::LaunchOptions launch;
  /// With "file://" and several nodes: where node 0 tells the others its address. Until then,
  /// `launch.master_addr` is empty unless it was given.
  std::string meeting_file;
};

/// These throw a ConfigError that names the first option that cannot be used.
void check_options(const ParallelOptions& options, const Environment& environment);
Plan make_plan(const ParallelOptions& options, const Environment& environment);

/// Fills in the master's address and port through `plan.meeting_file`. Throws TimeoutError.
void meet_through_file(Plan& plan);

}  // namespace rankwise::parallel
