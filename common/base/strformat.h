#pragma once

#include <fmt/core.h>

#include <string>

namespace rankwise {

std::string vstrformat(fmt::string_view format, fmt::format_args arguments);

/// fmt::format for built-in types and strings. Only one file compiles fmt's formatter, which keeps
/// builds quick and needs no shared libfmt, so the agent stays static.
template <class... Args>
std::string strformat(fmt::format_string<const Args&...> format, const Args&... arguments) {
  return vstrformat(format, fmt::make_format_args(arguments...));
}

}  // namespace rankwise
