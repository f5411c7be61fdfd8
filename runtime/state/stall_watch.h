#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "base/wait.h"

namespace rankwise {

/// Tells work that moves bytes slowly from a write that never returns.
class StallWatch {
 public:
  /// `work` is for the log. Throws ConfigError for a bad RANKWISE_SAVE_STALL_TIMEOUT.
  explicit StallWatch(std::string work);

  /// True while this process has read and written next to nothing for the whole timeout.
  bool is_stalled();

 private:
  std::string work_;
  std::chrono::duration<double> timeout_{600};
  Deadline moved_at_ = Clock::now();
  std::int64_t bytes_then_ = 0;
  /// What looking has itself read.
  std::int64_t own_bytes_ = 0;
  bool has_warned_ = false;
};

}  // namespace rankwise
