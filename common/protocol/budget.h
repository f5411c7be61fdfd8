#pragma once

#include <optional>
#include <vector>

#include "protocol/failure_reason.h"

/// What a failure costs. Agents and the operator both go by this.
namespace rankwise::protocol {

/// Whether the exit code is the program's own, and one of those that end a job at once.
bool is_fatal(FailureReason reason, std::optional<int> exit_code,
              const std::vector<int>& fatal_exit_codes);

enum class Charge { restart, fatal, exhausted };

/// `restarts` counts those before this failure.
Charge charge_for(bool is_fatal, int restarts, int limit);

}  // namespace rankwise::protocol
