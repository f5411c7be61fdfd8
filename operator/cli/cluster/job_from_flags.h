#pragma once

#include "cli/commands.h"

namespace rankwise::cli {

/// The manifest that `submit` makes. `config_map` holds its scripts. Throws ConfigError.
Json job_of(const SubmitOptions& options, const std::string& config_map);

}  // namespace rankwise::cli
