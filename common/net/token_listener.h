#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "net/channel.h"
#include "net/reactor.h"

namespace rankwise {

/// Accepts connections, and hands on those whose first message, the greeting, holds the token.
///
/// Until then a connection is pending: it gets ten seconds and kMaxGreetingBytes, and the oldest is
/// dropped when there are too many. Real clients greet at once, so a flood pushes out only itself.
class TokenListener {
 public:
  static constexpr std::size_t kMaxGreetingBytes = 4096;

  /// A hook that throws Error drops the connection.
  struct Settings {
    std::string token;
    std::function<std::size_t()> max_pending;
    /// For a local socket, which any user of the machine can reach.
    bool same_user_only = false;
    /// Finds the token in a greeting.
    std::function<std::string(std::string_view greeting)> token_in;
    /// The answer to a greeting with another token.
    std::function<std::string(std::string_view greeting)> refuse;
    /// More messages may be waiting in `channel`.
    std::function<void(Channel channel, std::string_view greeting)> admit;
    std::function<void(const std::string& problem)> warn;
  };

  TokenListener(Reactor& reactor, Fd listener, Settings settings);

  const Fd& socket() const { return listener_; }
  /// Drops those that are late, and returns when to call it next.
  Deadline advance(Deadline now);
  /// Closes every socket, for a forked child that will never destroy this.
  void close_in_child();

 private:
  struct PendingConnection {
    Channel channel;
    Deadline deadline;
    std::unique_ptr<Watch> watch;
  };

  void accept_waiting();
  void read_greeting(std::uint64_t id);

  Reactor& reactor_;
  Fd listener_;
  Settings settings_;
  Watch watch_;
  Deadline resume_accepting_at_ = kNoDeadline;
  std::uint64_t next_id_ = 0;
  /// Oldest first.
  std::map<std::uint64_t, PendingConnection> pending_;
};

}  // namespace rankwise
