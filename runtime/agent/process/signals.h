#pragma once

#include <optional>

#include "base/fd.h"

namespace rankwise::agent {

/// Takes over the signals that an agent acts on. Make it before any thread.
class Signals {
 public:
  Signals();

  int fd() const { return fd_.get(); }
  /// The next that has arrived. Children are reaped on the way, as PID 1 must.
  std::optional<int> next();

 private:
  Fd fd_;
};

}  // namespace rankwise::agent
