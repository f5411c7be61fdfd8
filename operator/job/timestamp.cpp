#include "job/timestamp.h"

#include "base/strformat.h"
#include "base/timestamp.h"

namespace rankwise::job {

std::string format_timestamp(Timestamp time) {
  const std::string text = format_micro_time(time);
  return text.substr(0, text.find('.')) + "Z";
}

std::optional<Timestamp> timestamp_of(const Json& value) {
  if (!value.is_string()) return std::nullopt;
  const std::optional<WallTime> time = parse_time(value.as<std::string>());
  return time ? std::optional(std::chrono::floor<std::chrono::seconds>(*time)) : std::nullopt;
}

std::string format_duration(std::chrono::seconds duration) {
  const std::int64_t seconds = duration.count();
  if (seconds < 60) return strformat("{}s", seconds);
  if (seconds < 3600) return strformat("{}m{}s", seconds / 60, seconds % 60);
  if (seconds < 86400) return strformat("{}h{}m", seconds / 3600, seconds % 3600 / 60);
  return strformat("{}d{}h", seconds / 86400, seconds % 86400 / 3600);
}

}  // namespace rankwise::job
