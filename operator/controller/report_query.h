#pragma once

#include <chrono>
#include <string>

#include "protocol/report.h"

namespace rankwise::controller {

/// Asks the coordinator at `host` for its report. Blocks for at most `timeout`, and throws
/// std::runtime_error if there is no valid answer.
protocol::Report query_report(const std::string& host, int port, const std::string& token,
                              std::chrono::milliseconds timeout);

}  // namespace rankwise::controller
