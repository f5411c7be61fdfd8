#pragma once

#include <future>
#include <memory>
#include <optional>
#include <string>

#include "agent/launch.h"
#include "agent/node/seams.h"
#include "agent/output/console.h"
#include "net/channel.h"

namespace rankwise::agent {

/// Keeps this node's compile cache up with the coordinator's, and serves it to others. The work is
/// done by threads that nothing waits for, so a slow peer never holds up the agent.
class CacheSharing {
 public:
  CacheSharing(Console& console, const LaunchOptions& options);

  /// To an agent that has proved the token. One too many is hung up on, and asks again later.
  void serve(Channel channel);

  /// A pod that is new to a running job has its first copy, or has waited long enough for one.
  bool is_warm() const { return is_warm_; }
  /// From now on this node compiles for itself.
  void note_ranks() { has_had_ranks_ = true; }

  /// `coordinator` is set while this agent is connected to another. Returns when to call it next.
  Deadline advance(Time now, const std::optional<Destination>& coordinator);

 private:
  void begin_fetch(const Destination& coordinator);
  void end_fetch(Time now);

  Console& console_;
  const LaunchOptions& options_;
  const std::string processor_;
  /// Each serving thread holds a copy.
  const std::shared_ptr<char> servers_ = std::make_shared<char>();

  std::future<std::size_t> fetch_;
  Time next_fetch_;
  std::optional<Time> warm_by_;
  bool is_warm_;
  bool has_had_ranks_ = false;
  int failures_ = 0;
};

}  // namespace rankwise::agent
