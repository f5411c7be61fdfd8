#pragma once

#include <string_view>

#include "job/training_job.h"
#include "rankwise/log.h"

namespace rankwise::controller {

/// From now on each log line is a JSON object: time, level, message and, from log_job, job.
void use_json_logs();

void log_job(LogLevel level, const job::Job& job, std::string_view message);

}  // namespace rankwise::controller
