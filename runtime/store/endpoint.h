#pragma once

#include <string>

#include "base/fd.h"
#include "base/wait.h"

namespace rankwise::store {

/// Where a store listens: on a local socket if `local_name` is given, otherwise on a TCP port.
struct Endpoint {
  std::string local_name;
  std::string host;
  int port = 0;

  bool is_local() const { return !local_name.empty(); }
  std::string describe() const;
  /// These throw Error.
  Fd listen() const;
  Fd connect(Deadline deadline) const;
};

}  // namespace rankwise::store
