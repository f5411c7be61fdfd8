#pragma once

#include <atomic>
#include <string_view>

#include "state/link.h"
#include "state/settings.h"

namespace rankwise {

/// The one state behind every ProcessState.
struct Core {
  explicit Core(Settings from);

  /// Made on first use, and again in a forked child, whose variables may have changed. It is never
  /// destroyed: other threads may use it while the process exits.
  static Core& get();

  /// A call on the whole world with the state's timeout.
  store::Call call(std::string_view name, std::string_view value = {}) const {
    return {.name = name, .value = value, .timeout = timeout};
  }

  const Settings settings;
  std::atomic<Backend> backend;
  std::atomic<Seconds> timeout;
  Link link;
};

}  // namespace rankwise
