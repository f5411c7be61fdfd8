#include "protocol/variables.h"

#include "base/strformat.h"
#include "job/names.h"
#include "job/pod/parts.h"

namespace rankwise::job {
namespace {

std::string ephemeral_mounts(const Json& trainer, const Json& pod_spec) {
  std::string paths;
  for (const Json& mount : items_at(trainer, "volumeMounts")) {
    const Json& volume = find_item(member(pod_spec, "volumes"), "name", text_at(mount, "name"));
    const bool dies_with_pod =
        !member(volume, "emptyDir").is_null() || !member(volume, "ephemeral").is_null();
    if (!dies_with_pod || is_true(member(mount, "readOnly"))) continue;
    paths += (paths.empty() ? "" : ":") + text_at(mount, "mountPath");
  }
  return paths;
}

}  // namespace

Json::List pod_variables(const Job& job, const SetRecord& set, int node_rank, const Json& trainer,
                         const Json& pod_spec) {
  using namespace protocol;
  const Spec& spec = job.spec;
  Json::List variables;
  const auto add = [&](const std::string& name, const auto& value) {
    variables.push_back({{"name", name}, {"value", strformat("{}", value)}});
  };

  // One node needs no DNS, whose answer may lag behind the pod.
  const std::string master =
      set.nodes == 1 ? "127.0.0.1" : strformat("{}.{}", host_name(job, 0), job.name);
  for (const std::string prefix : {"", kTorchrunPrefix}) {
    add(prefix + kMasterAddr, master);
    add(prefix + kMasterPort, spec.master_port);
    add(prefix + kNodeRank, node_rank);
    add(prefix + kNumNodes, set.nodes);
    add(prefix + kProcessesPerNode, spec.processes_per_node);
  }
  add(kWorldSize, set.nodes * spec.processes_per_node);
  if (spec.pod_is_one_rank()) {
    add(kRank, node_rank);
    add(kLocalRank, 0);
  }
  if (spec.seed) add(kSeed, *spec.seed);
  add(kTopology, spec.topology);
  add(kBackend, spec.backend);
  add(kAttempt, set.first_attempt);
  add(kSet, strformat("{:.8}/{}", job.uid, set.number));
  add(kJob, strformat("{}/{}", job.ns, job.name));
  add(kEphemeralMounts, ephemeral_mounts(trainer, pod_spec));
  add(kToken, set_token(job, set.number));

  for (const Json& variable : items_at(trainer, "env")) {
    if (text_at(variable, "name") != kMasterPort) variables.push_back(variable);
  }
  return variables;
}

}  // namespace rankwise::job
