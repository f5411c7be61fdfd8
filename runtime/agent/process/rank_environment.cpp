#include "agent/process/rank_environment.h"

#include "agent/cache/folder.h"
#include "agent/frameworks/jax.h"
#include "agent/frameworks/torch.h"
#include "agent/process/late_values.h"
#include "agent/process/stacks.h"
#include "base/json_fields.h"
#include "net/socket.h"
#include "protocol/heartbeat_page.h"
#include "protocol/variables.h"
#include "protocol/vault_link.h"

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
  // Each rank gets these from late_values, and nothing before it may see them unexpanded.
  std::erase_if(inherited, [](const auto& entry) { return has_late_value(entry.second); });
  environment.merge(inherited);
  // Python holds back piped output, which would hide progress and lose a killed rank's last words.
  environment.emplace("PYTHONUNBUFFERED", "1");
  add_cache_variables(environment, options.cache_folder);
  // A member may be given a hang timeout while it runs.
  if (options.restart.hang_timeout || options.member)
    environment.emplace("PYTHONFAULTHANDLER", "1");
  if (options.in_pod) offer_stacks(environment);
  if (!options.token.empty()) environment[kToken] = options.token;
  if (options.restart.non_finite_steps)
    environment[kNonFiniteSteps] = to_string(*options.restart.non_finite_steps);
  const bool keeps_its_rank = !options.takes_any_node_rank && !options.is_elastic;
  if (keeps_its_rank) environment[kNodeRank] = to_string(options.node_rank);
  if (!options.is_elastic) environment[kNumNodes] = to_string(options.nnodes);
  environment[kProcessesPerNode] = to_string(options.nproc_per_node);
  if (options.once_per_node) {
    // The command may be `rankwise run`, whose coordinator needs a port of its own.
    environment[kAgentPort] = to_string(agent_port_of(options) - 1);
    return environment;
  }
  if (options.nproc_per_node > 1) environment.emplace("OMP_NUM_THREADS", "1");
  environment[kLocalWorldSize] = to_string(options.nproc_per_node);
  if (keeps_its_rank) environment[kGroupRank] = to_string(options.node_rank);
  if (!options.is_elastic) environment[kGroupWorldSize] = to_string(options.nnodes);
  add_torch_node_variables(environment, options);
  return environment;
}

Environment rank_environment(const LaunchOptions& options, const AttemptIdentity& identity,
                             int local_rank) {
  const Assignment& place = identity.place;
  Environment environment{{kMasterAddr, std::string(unbracketed(options.master_addr))},
                          {kMasterPort, to_string(identity.master_port)},
                          {kWorldSize, to_string(place.world_size)},
                          {kAttempt, to_string(identity.attempt)},
                          {kAgentSocketsVariable, identity.agent_sockets},
                          {kVaultSocketVariable, identity.vault_socket},
                          {kFailedAttemptsVariable, identity.failed_attempts}};
  if (!options.master_ip_file.empty()) {
    // The cluster's DNS may go on denying the master's name long after the agents have met.
    environment[kMasterAddr] = place.master_ip;
    environment[std::string(kTorchrunPrefix) + kMasterAddr] = place.master_ip;
  }
  if (place.follows_a_loss) {
    // The ranks of a retired member may have the same attempt's number, and must meet none of
    // these.
    environment[kTerm] = to_string(place.term);
    environment[kToken] = options.token + "-" + environment[kTerm];
  }
  if (!place.code.empty()) environment[kCodeVersion] = place.code;
  if (!place.divergences.empty()) environment[kDivergences] = write_json(place.divergences).dump();
  for (const std::string& vault : place.former_vaults)
    environment[kFormerVaultsVariable] += vault + "\n";
  for (auto& [name, value] : late_values(options, current_environment(), place))
    environment.emplace(name, std::move(value));
  if (options.once_per_node) return environment;
  if (!place.token.empty()) environment[kToken] = place.token;
  if (place.store_port) environment[kStorePort] = to_string(*place.store_port);
  const std::string rank = to_string(place.first_rank + local_rank);
  environment.insert({{kRank, rank},
                      {kLocalRank, to_string(local_rank)},
                      {kNodeRank, to_string(place.node_rank)},
                      {kGroupRank, to_string(place.node_rank)},
                      {kGroupWorldSize, to_string(place.nnodes)},
                      {kRunId, options.run_id.empty() ? place.launch_id : options.run_id},
                      {kLaunchId, place.launch_id}});
  add_torch_rank_variables(environment, place, identity.attempt, place.first_rank + local_rank);
  add_jax_rank_variables(environment, current_environment(), options.nproc_per_node);
  return environment;
}

}  // namespace rankwise::agent
