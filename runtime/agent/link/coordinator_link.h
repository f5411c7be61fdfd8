#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/launch.h"
#include "agent/link/dialer.h"
#include "agent/messages.h"
#include "agent/node/seams.h"
#include "agent/output/console.h"
#include "net/connection.h"

namespace rankwise::agent {

/// What an agent says of itself, having reached the coordinator at `master_ip`.
Join join_of(const LaunchOptions& options, std::string master_ip);

/// An agent's line to the coordinator. Until every node has joined it is dialled again as often as
/// needed; after that, losing it is final.
class CoordinatorLink final : public Link {
 public:
  /// `own_socket` leads to the coordinator in this process, on node 0.
  CoordinatorLink(Reactor& reactor, Console& console, const LaunchOptions& options, Fd own_socket);

  bool is_connected() const override { return connection_.has_value(); }
  void send(const ToCoordinator& message) override;
  std::vector<ToAgent> take_messages() override;
  std::optional<std::string> loss() const override { return loss_; }
  void close() override;
  Deadline advance(Time now) override;

 private:
  void dial(Seconds delay);
  void connect(Fd socket);
  void read();
  void drop(const std::string& reason);
  Deadline advance_dialling(Time now);

  Reactor& reactor_;
  Console& console_;
  const LaunchOptions& options_;
  std::optional<Dialer> dialer_;
  std::optional<Connection> connection_;
  std::vector<ToAgent> messages_;

  bool has_started_ = false;
  Time heard_at_;
  Deadline join_deadline_;
  Deadline next_complaint_;
  std::string last_error_ = "no answer";
  std::optional<std::string> loss_;
};

}  // namespace rankwise::agent
