#pragma once

#include <string_view>

#include "base/strformat.h"
#include "rankwise/log.h"

namespace rankwise {

/// Names this process in every later line, such as "rank 3".
void set_log_label(std::string_view label);

/// Sends every later line to `writer` instead of standard error. Call it before starting threads.
void set_log_writer(void (*writer)(LogLevel level, std::string_view message));

template <class... Args>
void log_debug(fmt::format_string<const Args&...> format, const Args&... arguments) {
  log(LogLevel::debug, strformat(format, arguments...));
}

template <class... Args>
void log_info(fmt::format_string<const Args&...> format, const Args&... arguments) {
  log(LogLevel::info, strformat(format, arguments...));
}

template <class... Args>
void log_warning(fmt::format_string<const Args&...> format, const Args&... arguments) {
  log(LogLevel::warning, strformat(format, arguments...));
}

template <class... Args>
void log_error(fmt::format_string<const Args&...> format, const Args&... arguments) {
  log(LogLevel::error, strformat(format, arguments...));
}

}  // namespace rankwise
