#pragma once

#include "cli/cluster/job_watch.h"

namespace rankwise::cli {

/// Prints the logs of a job's present and future pods until it is over, and returns it as it ended.
Snapshot follow_logs(const Connection& connection, const Json& object, const LogsOptions& options);

}  // namespace rankwise::cli
