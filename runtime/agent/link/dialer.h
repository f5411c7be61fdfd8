#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "agent/launch.h"
#include "agent/node/seams.h"
#include "net/reactor.h"

namespace rankwise::agent {

/// Tries to reach the coordinator until it is destroyed. Its name and, in a pod, its published IP
/// are each tried by a thread, so a slow or stale DNS delays neither the other nor the event loop.
class Dialer {
 public:
  /// `on_connected` may destroy this.
  Dialer(Reactor& reactor, const LaunchOptions& options, const Destination& destination,
         Seconds delay, std::function<void(Fd)> on_connected);

  const std::string& last_error() const { return last_error_; }

 private:
  void read_result();

  std::function<void(Fd)> on_connected_;
  std::string last_error_;
  /// The threads end when they find it closed.
  Fd results_;
  std::shared_ptr<Fd> results_writer_;
  std::optional<Watch> watch_;
};

}  // namespace rankwise::agent
