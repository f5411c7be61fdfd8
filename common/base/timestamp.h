#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace rankwise {

using WallTime = std::chrono::system_clock::time_point;

/// RFC 3339 in UTC with six fraction digits, which is all that a MicroTime accepts.
std::string format_micro_time(WallTime time);
/// RFC 3339, with or without a fraction, in any zone.
std::optional<WallTime> parse_time(const std::string& text);

}  // namespace rankwise
