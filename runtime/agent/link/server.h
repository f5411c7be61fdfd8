#pragma once

#include <map>
#include <optional>
#include <string>

#include "agent/coordinator/coordinator.h"
#include "agent/output/console.h"
#include "net/connection.h"
#include "net/token_listener.h"

namespace rankwise::agent {

/// Puts a Coordinator on the network: it admits agents, answers queries, and decides nothing.
class CoordinatorServer {
 public:
  /// Opens no port for a launch of one node outside a pod.
  CoordinatorServer(Reactor& reactor, Console& console, const LaunchOptions& options);

  /// Joins this process's own agent, and returns its socket.
  Fd connect_own_agent();
  /// Returns when to call it next.
  Deadline advance(Time now);
  /// False once every other agent has hung up.
  bool has_remote_agents() const { return members_.size() > members_.count(kOwnMember); }

 private:
  static constexpr MemberId kOwnMember{0};

  void listen();
  void follow_joining(Time now);
  std::string refuse_token();
  void answer_greeting(Channel channel, const Config& greeting);
  void add_member(MemberId member, Channel channel, const Join& join);
  void read_member(MemberId member);
  void deliver();

  Reactor& reactor_;
  Console& console_;
  const LaunchOptions& options_;
  /// Held for the ranks' store.
  Fd store_port_;
  bool is_joining_ = true;
  Coordinator coordinator_;
  std::optional<TokenListener> listener_;
  bool warned_of_token_ = false;

  int members_seen_ = 0;
  std::map<MemberId, Connection> members_;
};

}  // namespace rankwise::agent
