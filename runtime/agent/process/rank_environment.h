#pragma once

#include <string>

#include "agent/launch.h"
#include "agent/messages.h"
#include "base/environment.h"

namespace rankwise::agent {

int master_port_of(const LaunchOptions& options);
/// Whether the agents meet on the master port.
bool lends_master_port(const LaunchOptions& options);
int agent_port_of(const LaunchOptions& options);

/// What holds for every rank and attempt on this node, so preloaded modules see it too.
Environment node_environment(const LaunchOptions& options, Environment inherited);

struct AttemptIdentity {
  Assignment place;
  int attempt = 0;
  int master_port = 0;
  /// For protocol::kAgentSocketsVariable.
  std::string agent_sockets;
  /// For the variables of protocol/vault_link.h.
  std::string vault_socket, failed_attempts;
};

/// What one rank gets on top of that.
Environment rank_environment(const LaunchOptions& options, const AttemptIdentity& identity,
                             int local_rank);

}  // namespace rankwise::agent
