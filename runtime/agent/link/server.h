#pragma once

#include <map>
#include <optional>
#include <string>

#include "agent/cache/sharing.h"
#include "agent/code/workspace.h"
#include "agent/node/member.h"
#include "agent/output/console.h"
#include "net/connection.h"
#include "net/token_listener.h"

namespace rankwise::agent {

/// An agent's port. It answers the operator, and connects agents to the Coordinator, if this agent
/// has one. It decides nothing.
class Server {
 public:
  /// Opens no port unless other agents or the operator need one.
  Server(Reactor& reactor, Console& console, const LaunchOptions& options, Member& member,
         CacheSharing& cache, Workspace& workspace);

  /// Joins this process's own agent, and returns its socket.
  Fd connect_own_agent(const Join& join);
  /// Returns when to call it next.
  Deadline advance(Time now);
  /// False once every other agent has hung up.
  bool has_remote_agents() const { return members_.size() > members_.count(own_id()); }
  /// For the operator, which then waits for this pod.
  void note_flushing() { is_flushing_ = true; }

 private:
  MemberId own_id() const { return options_.member.value_or(MemberId{0}); }
  void listen(int port);
  void follow_joining(Time now);
  std::string refuse_token();
  void answer_greeting(Channel channel, const Config& greeting);
  std::string live_report() const;
  void read_handover(int id);
  void add_member(MemberId member, Channel channel, const Join& join);
  void read_member(MemberId member);
  void deliver();

  Reactor& reactor_;
  Console& console_;
  const LaunchOptions& options_;
  Member& member_;
  CacheSharing& cache_;
  Workspace& workspace_;
  bool is_joining_ = true;
  std::optional<TokenListener> listener_;
  bool is_flushing_ = false;
  bool warned_of_token_ = false;
  Deadline next_silence_check_;

  int connections_seen_ = 0;
  std::map<MemberId, Connection> members_;
  /// The operator's, until their roster has come. Oldest first.
  std::map<int, Connection> handovers_;
};

}  // namespace rankwise::agent
