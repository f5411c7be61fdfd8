#include "base/timestamp.h"

#include <algorithm>
#include <ctime>

#include "base/strformat.h"

namespace rankwise {

using namespace std::chrono;

std::string format_micro_time(WallTime time) {
  const std::time_t whole = system_clock::to_time_t(floor<seconds>(time));
  std::tm parts{};
  ::gmtime_r(&whole, &parts);
  return strformat("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:06}Z", parts.tm_year + 1900,
                   parts.tm_mon + 1, parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec,
                   floor<microseconds>(time - floor<seconds>(time)).count());
}

std::optional<WallTime> parse_time(const std::string& text) {
  constexpr int kLastYear = 2200;  // Nanoseconds since 1970 run out soon after.
  std::tm parts{};
  const char* rest = ::strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (rest == nullptr || parts.tm_year < 0) return std::nullopt;
  nanoseconds fraction{};
  if (*rest == '.') {
    nanoseconds place = 100ms;
    for (++rest; *rest >= '0' && *rest <= '9'; ++rest, place /= 10)
      fraction += place * (*rest - '0');
  }
  std::tm zone{};
  rest = ::strptime(rest, "%z", &zone);
  if (rest == nullptr || *rest != '\0') return std::nullopt;
  parts.tm_year = std::min(parts.tm_year, kLastYear - 1900);
  return system_clock::from_time_t(::timegm(&parts) - zone.tm_gmtoff) + fraction;
}

}  // namespace rankwise
