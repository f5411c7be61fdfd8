#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "agent/coordinator/coordinator.h"
#include "agent/output/console.h"
#include "net/connection.h"

namespace rankwise::agent {

/// Puts a Coordinator on the network: it admits agents, answers queries, and decides nothing.
class CoordinatorServer {
 public:
  /// Opens no port for a launch of one node outside a pod.
  CoordinatorServer(Reactor& reactor, Console& console, const LaunchOptions& options);

  /// A socket for this process's own agent.
  Fd connect_own_agent();
  /// Returns when to call it next.
  Deadline advance(Time now);
  /// False once every other agent has hung up.
  bool has_remote_agents() const { return members_.size() > members_.count(0); }

 private:
  using Id = std::uint64_t;

  /// A connection that has not yet proved the token.
  struct Stranger {
    std::unique_ptr<Connection> connection;
    Deadline deadline;
    bool is_own_agent = false;
  };
  struct Member {
    std::unique_ptr<Connection> connection;
    Id id = 0;
  };

  void follow_joining(Time now);
  void accept_strangers();
  void add_stranger(Fd socket, Deadline deadline, bool is_own_agent);
  void on_ready(Id id);
  void read_greeting(Id id);
  void answer_greeting(Id id, Stranger& stranger, const Config& greeting);
  void read_member(int node_rank);
  void deliver();
  void drop_member(int node_rank);

  Reactor& reactor_;
  Console& console_;
  const LaunchOptions& options_;
  std::size_t max_strangers_;
  /// Held for the ranks' store.
  Fd store_port_;
  bool is_joining_ = true;
  Coordinator coordinator_;
  Fd listener_;
  std::optional<Watch> listener_watch_;
  Deadline resume_accepting_at_ = kNoDeadline;
  bool warned_of_token_ = false;

  Id next_id_ = 0;
  /// Oldest first.
  std::map<Id, Stranger> strangers_;
  std::map<int, Member> members_;
  std::map<Id, int> node_of_;
};

}  // namespace rankwise::agent
