#pragma once

#include "agent/launch.h"
#include "agent/messages.h"

namespace rankwise::agent {

/// Whether it holds something that only an attempt knows.
bool has_late_value(std::string_view text);

/// The kubelet expands $(NODE_RANK), $(NNODES) and $(MASTER_ADDR) once, when a spare has no rank
/// yet, an elastic job has no size, and node 0 is still its first pod. This gives the variables,
/// and the arguments as keeper.h names them, that must differ in this attempt.
Environment late_values(const LaunchOptions& options, const Environment& inherited,
                        const Assignment& place);

}  // namespace rankwise::agent
