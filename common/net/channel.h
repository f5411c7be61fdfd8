#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "base/wait.h"

namespace rankwise {

/// Messages over a non-blocking stream socket, each after its length as a little-endian uint32.
/// Blocking callers use send and receive; event loops use post, flush and try_receive.
/// A peer that is gone or sends more than the limit throws PeerError. Not thread-safe.
class Channel {
 public:
  Channel(Fd socket, std::size_t max_message_bytes);

  const Fd& socket() const { return socket_; }
  /// Servers keep the limit small until a client has proved the token.
  void set_max_message_bytes(std::size_t bytes) { max_message_bytes_ = bytes; }

  /// These two throw TimeoutError at the deadline.
  void send(std::string_view message, Deadline deadline = kNoDeadline);
  std::string receive(Deadline deadline = kNoDeadline);

  /// Queues a message and writes what the socket takes now.
  void post(std::string_view message);
  /// Writes what the socket takes now; true when nothing is left.
  bool flush();
  std::size_t unsent_bytes() const { return outgoing_.size() - sent_; }
  /// The next whole message, if one has arrived. Call it until it has none before polling again.
  std::optional<std::string> try_receive();

 private:
  std::optional<std::string> take_message();

  Fd socket_;
  std::size_t max_message_bytes_;
  std::string incoming_;
  std::string outgoing_;
  std::size_t sent_ = 0;
};

}  // namespace rankwise
