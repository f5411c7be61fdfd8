#pragma once

namespace rankwise::parallel {

/// While any of these lives, a SIGTERM that would have ended this process makes `fd` readable
/// instead, so that its ranks can be stopped in good order. The last one to go raises the signal
/// again. A handler that the program installed is left alone. Thread-safe.
class StopRelay {
 public:
  StopRelay();
  StopRelay(const StopRelay&) = delete;
  StopRelay& operator=(const StopRelay&) = delete;
  ~StopRelay();

  int fd() const;
};

}  // namespace rankwise::parallel
