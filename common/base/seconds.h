#pragma once

#include <chrono>
#include <string_view>

namespace rankwise {

/// `text` as a decimal number, whose range the caller checks; otherwise a ConfigError that names
/// `what`.
std::chrono::duration<double> parse_seconds(std::string_view what, std::string_view text);

/// Rounds seconds, so that JSON shows them with few digits.
double to_the_millisecond(double seconds);

}  // namespace rankwise
