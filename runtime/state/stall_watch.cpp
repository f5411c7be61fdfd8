#include "state/stall_watch.h"

#include <sstream>
#include <utility>

#include "base/environment.h"
#include "base/log.h"
#include "base/seconds.h"
#include "base/system.h"
#include "protocol/variables.h"

namespace rankwise {
namespace {

/// Less than this may be a logger's doing.
constexpr std::int64_t kNotableBytes = 65536;

}  // namespace

StallWatch::StallWatch(std::string work) : work_(std::move(work)) {
  if (const auto text = get_variable(protocol::kSaveStallTimeout)) {
    timeout_ = parse_seconds(protocol::kSaveStallTimeout, *text);
  }
}

bool StallWatch::is_stalled() {
  const std::string counters = read_small_file("/proc/self/io");
  if (counters.empty()) return false;  // this kernel does not count
  std::int64_t bytes = -std::exchange(own_bytes_, own_bytes_ + std::ssize(counters));
  std::istringstream words(counters);
  std::string name;
  for (std::int64_t count = 0; words >> name >> count;) {
    if (name == "rchar:" || name == "wchar:" || name == "write_bytes:") bytes += count;
  }
  if (bytes - bytes_then_ >= kNotableBytes) {
    bytes_then_ = bytes;
    moved_at_ = Clock::now();
  }
  if (Clock::now() - moved_at_ < timeout_) return false;
  if (!std::exchange(has_warned_, true)) {
    log_warning("{} has moved no bytes for {:g} s, and no longer counts as progress", work_,
                timeout_.count());
  }
  return true;
}

}  // namespace rankwise
