#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/launch.h"
#include "agent/link/dialer.h"
#include "agent/messages.h"
#include "agent/output/console.h"
#include "net/connection.h"

namespace rankwise::agent {

/// An agent's line to the coordinator. Until every node has joined it is dialled again as often as
/// needed; after that, losing it is final.
class CoordinatorLink {
 public:
  /// `own_socket` leads to the coordinator in this process, on node 0.
  CoordinatorLink(Reactor& reactor, Console& console, const LaunchOptions& options, Fd own_socket);

  bool is_connected() const { return connection_.has_value(); }
  void send(const ToCoordinator& message);
  std::vector<ToAgent> take_messages();
  /// Why there will be no more of them.
  const std::optional<std::string>& loss() const { return loss_; }
  void close();

  /// Returns when to call it next.
  Deadline advance(Time now);

 private:
  void dial(Seconds delay);
  void join(Fd socket, std::string master_ip);
  void read();
  void drop(const std::string& reason);
  Deadline advance_dialling(Time now);

  Reactor& reactor_;
  Console& console_;
  const LaunchOptions& options_;
  std::optional<Dialer> dialer_;
  std::optional<Connection> connection_;
  std::vector<ToAgent> messages_;

  bool was_welcomed_ = false;
  Time heard_at_;
  Deadline join_deadline_;
  Deadline next_complaint_;
  std::string last_error_ = "no answer";
  std::optional<std::string> loss_;
};

}  // namespace rankwise::agent
