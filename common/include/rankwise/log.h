#pragma once

#include <string_view>

namespace rankwise {

enum class LogLevel { debug, info, warning, error, off };

/// Writes a line to standard error through spdlog. Thread-safe.
void log(LogLevel level, std::string_view message);

/// The least level that is written. The default is RANKWISE_LOG_LEVEL, else info.
void set_log_level(LogLevel level);

}  // namespace rankwise
