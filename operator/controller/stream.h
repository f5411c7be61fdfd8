#pragma once

#include <poll.h>

#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "base/fd.h"

struct ssl_st;

namespace rankwise::controller {

/// An accepted connection. It speaks TLS if the client does, with a certificate that this process
/// signs itself: scrapers send a token, and probes need no more than plain HTTP.
class Stream {
 public:
  explicit Stream(Fd socket) : socket_(std::move(socket)) {}

  /// These return how many bytes passed, which may be none, or nothing once it is closed.
  std::optional<std::size_t> receive(std::span<char> buffer);
  std::optional<std::size_t> send(std::string_view bytes);
  /// What the last of them waits for.
  pollfd wait() const { return {socket_.get(), events_, 0}; }

 private:
  std::optional<std::size_t> outcome_of(long result);

  Fd socket_;
  std::shared_ptr<ssl_st> tls_;
  bool has_begun_ = false;
  short events_ = POLLIN;
};

}  // namespace rankwise::controller
