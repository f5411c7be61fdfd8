#include "base/seconds.h"

#include <charconv>
#include <cmath>

#include "base/strformat.h"
#include "rankwise/error.h"

namespace rankwise {

std::chrono::duration<double> parse_seconds(std::string_view what, std::string_view text) {
  double seconds = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), seconds);
  if (error != std::errc() || end != text.end()) {
    throw ConfigError(strformat("{} must be a number of seconds, got \"{:.80}\"", what, text));
  }
  return std::chrono::duration<double>(seconds);
}

double to_the_millisecond(double seconds) { return std::round(seconds * 1000) / 1000; }

}  // namespace rankwise
