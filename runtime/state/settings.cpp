#include "state/settings.h"

#include <unistd.h>

#include <limits>

#include "base/seconds.h"
#include "base/strformat.h"
#include "protocol/variables.h"
#include "state/variables.h"

namespace rankwise {
namespace {

using namespace protocol;

constexpr const char* kTimeout = "RANKWISE_TIMEOUT";
constexpr int kMaxInt = std::numeric_limits<int>::max();

// FNV-1a, because ranks that were built by different compilers must agree on it.
std::uint64_t hash_of(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : text) hash = (hash ^ byte) * 0x100000001b3;
  return hash;
}

store::Endpoint endpoint_of(const Identity& identity, int attempt, Variables& variables) {
  const int master_port = identity.master_port.value_or(kDefaultMasterPort);
  const int port =
      variables.number({kStorePort}, 1, 65535).value_or(default_store_port(master_port));
  if (identity.num_nodes == 1) {
    const std::string launch =
        strformat("{} {} {} {}", ::geteuid(), identity.launch_id, port, attempt);
    return {.local_name = strformat("rankwise-store-{:016x}", hash_of(launch))};
  }
  if (port > 65535 || port == master_port) {
    throw ConfigError(strformat("the store cannot use port {} when {} is {}; set {} to a free one",
                                port, kMasterPort, master_port, kStorePort));
  }
  return {.host = identity.master_addr, .port = port};
}

}  // namespace

Backend parse_backend(std::string_view what, std::string_view name) {
  if (name == "auto") return Backend::automatic;
  if (name == "gloo") return Backend::gloo;
  if (name == "nccl") return Backend::nccl;
  throw ConfigError(strformat("{} must be auto, gloo or nccl, got \"{:.80}\"", what, name));
}

Seconds checked_timeout(std::string_view what, Seconds timeout) {
  if (timeout.count() > 0) return timeout;
  throw ConfigError(strformat("{} must be above 0 seconds, got {}", what, timeout.count()));
}

Settings read_settings(const Environment& environment) {
  Settings settings{.identity = read_identity(environment)};
  const Identity& identity = settings.identity;
  Variables variables(environment);

  // The nodes of one torchrun job can count its restarts differently, so only our own count keeps
  // ranks apart.
  const int fence = variables.number({kAttempt}, 0, kMaxInt).value_or(0);
  settings.attempt =
      variables.number({kAttempt, "TORCHELASTIC_RESTART_COUNT"}, 0, kMaxInt).value_or(0);
  settings.endpoint = endpoint_of(identity, fence, variables);
  settings.credentials = {identity.rank, identity.world_size, fence, variables.peek({kToken})};
  // Two launches that were given one MASTER_PORT must not meet in one store.
  if (settings.credentials.token.empty()) {
    settings.credentials.token =
        identity.launcher == "slurm" ? identity.launch_id : variables.peek({kRunId});
  }
  if (settings.credentials.token.size() > store::kMaxTokenBytes) {
    throw ConfigError(strformat("{} is over {} bytes long", kToken, store::kMaxTokenBytes));
  }

  const auto topology = variables.text({kTopology});
  settings.topology = topology ? Topology::parse(*topology, identity.world_size)
                               : Topology({.world_size = identity.world_size});
  if (const auto name = variables.text({kBackend}))
    settings.backend = parse_backend(kBackend, *name);
  if (const auto text = variables.text({kTimeout}))
    settings.timeout = checked_timeout(kTimeout, parse_seconds(kTimeout, *text));
  return settings;
}

}  // namespace rankwise
