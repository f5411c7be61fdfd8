#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace rankwise {

/// The end of `text`, in at most `max_bytes` of valid UTF-8 without control characters other than
/// newline and tab. For anything that a pod wrote and that a status, a log or a terminal will show.
std::string harmless_tail(std::string_view text, std::size_t max_bytes);

/// The start of `text` as one line of valid UTF-8, for text that pods or servers wrote.
std::string one_line(std::string_view text, std::size_t max_bytes = 700);

/// The last line that is not blank, likewise.
std::string last_line(std::string_view text, std::size_t max_bytes);

}  // namespace rankwise
