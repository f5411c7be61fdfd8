#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "net/channel.h"
#include "net/reactor.h"

namespace rankwise {

/// A Channel in a Reactor. It never blocks.
class Connection {
 public:
  Connection(Reactor& reactor, Channel channel, std::function<void()> on_ready);

  const Fd& socket() const { return channel_.socket(); }

  /// Only `receive` reports a lost peer, so that its last messages are still read.
  void send(std::string_view message);
  /// Call it from `on_ready` until it has nothing. Throws PeerError.
  std::optional<std::string> receive();

 private:
  void write(std::optional<std::string_view> message);

  Channel channel_;
  Watch watch_;
};

}  // namespace rankwise
