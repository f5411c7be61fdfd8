#pragma once

#include "cli/cluster/connection.h"
#include "cli/code/package.h"

namespace rankwise::cli {

/// Stores the code, hands it to the job's coordinator if one runs, and only then names it in the
/// spec. Returns the job as that left it.
Json send_code(const CommonOptions& common, const Connection& connection, const Json& object,
               const Package& package);

}  // namespace rankwise::cli
