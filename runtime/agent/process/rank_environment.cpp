#include "agent/process/rank_environment.h"

#include "net/socket.h"
#include "protocol/heartbeat_page.h"
#include "protocol/variables.h"

namespace rankwise::agent {

using namespace protocol;
using std::to_string;

int master_port_of(const LaunchOptions& options) {
  return options.master_port.value_or(kDefaultMasterPort);
}

bool lends_master_port(const LaunchOptions& options) {
  return !options.in_pod && !options.agent_port;
}

int agent_port_of(const LaunchOptions& options) {
  if (lends_master_port(options)) return master_port_of(options);
  return options.agent_port.value_or(default_agent_port(master_port_of(options)));
}

Environment node_environment(const LaunchOptions& options, Environment inherited) {
  Environment environment = options.environment;
  environment.merge(inherited);
  // Python holds back piped output, which would hide progress and lose a killed rank's last words.
  environment.emplace("PYTHONUNBUFFERED", "1");
  if (options.restart.hang_timeout) environment.emplace("PYTHONFAULTHANDLER", "1");
  if (!options.token.empty()) environment[kToken] = options.token;
  if (!options.takes_any_node_rank) environment[kNodeRank] = to_string(options.node_rank);
  environment[kNumNodes] = to_string(options.nnodes);
  environment[kProcessesPerNode] = to_string(options.nproc_per_node);
  if (options.once_per_node) {
    // The command may be `rankwise run`, whose coordinator needs a port of its own.
    environment[kAgentPort] = to_string(agent_port_of(options) - 1);
    return environment;
  }
  if (options.nproc_per_node > 1) environment.emplace("OMP_NUM_THREADS", "1");
  environment.emplace("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1");
  // An inherited True would have every rank wait for a store that nobody hosts.
  environment["TORCHELASTIC_USE_AGENT_STORE"] = "False";
  environment["TORCHELASTIC_MAX_RESTARTS"] = to_string(options.restart.limit);
  environment[kLocalWorldSize] = to_string(options.nproc_per_node);
  if (!options.takes_any_node_rank) environment[kGroupRank] = to_string(options.node_rank);
  environment[kGroupWorldSize] = to_string(options.nnodes);
  environment["ROLE_NAME"] = options.role;
  return environment;
}

Environment rank_environment(const LaunchOptions& options, const AttemptIdentity& identity,
                             int local_rank) {
  const Welcome& welcome = identity.welcome;
  Environment environment{{kMasterAddr, std::string(unbracketed(options.master_addr))},
                          {kMasterPort, to_string(identity.master_port)},
                          {kWorldSize, to_string(welcome.world_size)},
                          {kAttempt, to_string(identity.attempt)},
                          {kAgentSocketsVariable, identity.agent_sockets}};
  if (!options.master_ip_file.empty()) {
    // The cluster's DNS may go on denying the master's name long after the agents have met.
    environment[kMasterAddr] = welcome.master_ip;
    environment[std::string(kTorchrunPrefix) + kMasterAddr] = welcome.master_ip;
  }
  if (options.once_per_node) return environment;
  if (!welcome.token.empty()) environment[kToken] = welcome.token;
  if (welcome.store_port) environment[kStorePort] = to_string(*welcome.store_port);
  const std::string rank = to_string(welcome.first_rank + local_rank);
  environment.insert({{kRank, rank},
                      {kLocalRank, to_string(local_rank)},
                      {"ROLE_RANK", rank},
                      {"ROLE_WORLD_SIZE", to_string(welcome.world_size)},
                      {kNodeRank, to_string(welcome.node_rank)},
                      {kGroupRank, to_string(welcome.node_rank)},
                      {kRunId, options.run_id.empty() ? welcome.launch_id : options.run_id},
                      {kLaunchId, welcome.launch_id},
                      {"TORCHELASTIC_RESTART_COUNT", to_string(identity.attempt)}});
  return environment;
}

}  // namespace rankwise::agent
