#include "net/connection.h"

#include "rankwise/error.h"

namespace rankwise {

Connection::Connection(Reactor& reactor, Channel channel, std::function<void()> on_ready)
    : channel_(std::move(channel)), watch_(reactor, channel_.socket().get(), std::move(on_ready)) {}

void Connection::send(std::string_view message) { write(message); }

std::optional<std::string> Connection::receive() {
  write(std::nullopt);
  return channel_.try_receive();
}

void Connection::write(std::optional<std::string_view> message) {
  try {
    if (message) channel_.post(*message);
    watch_.set_events(channel_.flush() ? EPOLLIN : EPOLLIN | EPOLLOUT);
  } catch (const PeerError&) {
    watch_.set_events(EPOLLIN);
  }
}

}  // namespace rankwise
