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

/// A Link over TCP, or over a local socket to the coordinator in this process.
class CoordinatorLink final : public Link {
 public:
  /// `connect_own` joins the coordinator in this process, and returns the socket.
  CoordinatorLink(Reactor& reactor, Console& console, const LaunchOptions& options,
                  std::function<Fd(const Join&)> connect_own);

  void dial(const Destination& destination, const Join& join, Seconds delay) override;
  bool is_connected() const override { return connection_.has_value(); }
  Seconds silence() const override;
  void send(const ToCoordinator& message) override;
  std::vector<ToAgent> take_messages() override;
  std::optional<LinkLoss> take_loss() override;
  void close() override;
  Deadline advance(Time now) override;

  /// Where the coordinator listens, while it is connected and is another agent.
  std::optional<Destination> remote() const;

 private:
  void connect(Fd socket);
  void read();
  void drop(const std::string& reason, bool is_silence = false);
  Deadline advance_dialling(Time now);

  Reactor& reactor_;
  Console& console_;
  const LaunchOptions& options_;
  std::function<Fd(const Join&)> connect_own_;
  std::optional<Dialer> dialer_;
  std::optional<Connection> connection_;
  std::vector<ToAgent> messages_;

  Destination destination_;
  /// Made on the next turn, when the coordinator exists.
  std::optional<Join> own_join_;
  Time heard_at_;
  Deadline join_deadline_;
  Deadline next_complaint_;
  std::string last_error_ = "no answer";
  std::optional<LinkLoss> loss_;
};

}  // namespace rankwise::agent
