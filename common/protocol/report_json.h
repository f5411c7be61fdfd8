#pragma once

#include "protocol/report.h"
#include "rankwise/config.h"

/// The parts of a report's encoding that agents also use between themselves.
namespace rankwise::protocol {

inline constexpr std::size_t kMaxFailures = 5;
inline constexpr std::size_t kMaxLogTailBytes = 2048;

Config failure_to_json(const Failure& failure);
Config progress_to_json(const Progress& progress);

/// These bound everything as decode_report does, and throw ConfigError.
Failure failure_from_json(const Config& json);
Progress progress_from_json(const Config& json);

}  // namespace rankwise::protocol
