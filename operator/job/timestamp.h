#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "job/json.h"

namespace rankwise::job {

using Time = std::chrono::sys_time<std::chrono::milliseconds>;
/// A time as Kubernetes stores it.
using Timestamp = std::chrono::sys_seconds;

/// Such as "2026-01-31T09:30:00Z".
std::string format_timestamp(Timestamp time);
/// Empty unless `value` is a time.
std::optional<Timestamp> timestamp_of(const Json& value);

/// Such as "45s", "12m5s" or "3d4h".
std::string format_duration(std::chrono::seconds duration);

}  // namespace rankwise::job
