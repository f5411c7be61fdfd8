#pragma once

#include "protocol/report.h"
#include "rankwise/config.h"

/// The parts of a report's encoding that agents also use between themselves.
namespace rankwise::protocol {

inline constexpr std::size_t kMaxFailures = 5;
inline constexpr std::size_t kMaxLogTailBytes = 2048;

Config progress_to_json(const Progress& progress);
/// Bounds everything as decode_report does. Throws ConfigError.
Progress progress_from_json(const Config& json);

}  // namespace rankwise::protocol
