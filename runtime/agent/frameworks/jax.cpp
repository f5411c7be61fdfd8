#include "agent/frameworks/jax.h"

#include <array>

#include "agent/output/search.h"
#include "base/strformat.h"
#include "protocol/variables.h"

namespace rankwise::agent {

void add_jax_rank_variables(Environment& environment, const Environment& users,
                            int nproc_per_node) {
  using namespace protocol;
  const std::string& host = environment.at(kMasterAddr);
  Environment added{{"JAX_COORDINATOR_ADDRESS",
                     strformat("{}:{}", host.find(':') == host.npos ? host : "[" + host + "]",
                               environment.at(kMasterPort))},
                    {"JAX_NUM_PROCESSES", environment.at(kWorldSize)},
                    {"JAX_PROCESS_ID", environment.at(kRank)}};
  // A process that is alone on its node takes all of the GPUs.
  if (nproc_per_node > 1) added["JAX_LOCAL_DEVICE_IDS"] = environment.at(kLocalRank);
  std::erase_if(added, [&](const auto& entry) { return users.contains(entry.first); });
  environment.merge(added);
}

bool is_jax_peer_error(std::string_view text) {
  constexpr std::array<std::string_view, 3> kSigns{"JAX distributed service detected fatal errors",
                                                   "Shutdown barrier has failed",
                                                   "Gloo context initialization failed"};
  return contains_any(text, kSigns);
}

}  // namespace rankwise::agent
