#pragma once

#include "cli/cluster/job_watch.h"
#include "protocol/history.h"

namespace rankwise::cli {

/// What the operator has stored, and what the status says beyond that. Warns if it cannot be read.
protocol::History read_history(const Connection& connection, const job::Job& job);

/// Says which pods' logs have gone with them, and prints the last lines that were kept. False if
/// there is none.
bool print_gone_pods(const Snapshot& now, const protocol::History& history,
                     const LogsOptions& options);

}  // namespace rankwise::cli
