#include "protocol/variables.h"
#include "protocol/report_json.h"

#include <algorithm>

#include "base/strformat.h"
#include "job/manifest.h"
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

/// torchrun's c10d rendezvous ignores the master's address, and has no host if DNS lags.
StringMap c10d_variables(const Job& job, const SetRecord& set, int node_rank, const Json& trainer) {
  if (set.nodes == 1 || job.spec.launch == Launch::ranks) return {};
  std::vector<std::string> line = command_line(trainer);
  // The agent's own arguments end there.
  if (job.spec.has_agent()) line.erase(line.begin(), std::ranges::find(line, "--") + 1);
  const std::vector<LauncherCall> calls = find_launchers(line);
  const auto setting = [&](const char* flag, const char* variable) {
    for (const LauncherCall& call : calls) {
      if (call.find(flag) != nullptr && !call.is_local()) return call.find(flag)->value;
    }
    const Json& entry = find_item(member(trainer, "env"), "name", variable);
    return entry.contains("valueFrom") ? "unknown" : text_at(entry, "value");
  };
  if (setting("rdzv-backend", "PET_RDZV_BACKEND") != "c10d") return {};
  const std::string endpoint = setting("rdzv-endpoint", "PET_RDZV_ENDPOINT");
  StringMap variables;
  if (endpoint.empty()) variables["PET_RDZV_ENDPOINT"] = "$(MASTER_ADDR):$(MASTER_PORT)";
  const bool is_on_node_0 = endpoint.empty() || endpoint.find("MASTER_ADDR") != endpoint.npos ||
                            endpoint.starts_with(host_name(job, 0) + ".");
  if (is_on_node_0 && node_rank == 0 && setting("rdzv-conf", "PET_RDZV_CONF").empty()) {
    variables["PET_RDZV_CONF"] = "is_host=1";
  }
  return variables;
}

}  // namespace

Json::List pod_variables(const Job& job, const SetRecord& set, const Place& place,
                         const protocol::Work& work, const Json& trainer, const Json& pod_spec) {
  using namespace protocol;
  const Spec& spec = job.spec;
  Json::List variables;
  const auto add = [&](const std::string& name, const auto& value) {
    variables.push_back({{"name", name}, {"value", strformat("{}", value)}});
  };

  const std::string node_rank =
      place.node_rank ? std::to_string(*place.node_rank) : kUnknownNodeRank;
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
  add(kAttempt, place.is_newcomer ? set.roster->first_attempt : set.first_attempt);
  if (set.roster) add(kMemberPort, member_port(job, place.member));
  if (place.is_newcomer) add(kMember, static_cast<int>(place.member));
  add(kSet, set_identity(job, set.number));
  add(kJob, strformat("{}/{}", job.ns, job.name));
  variables.push_back(
      {{"name", kMachine}, {"valueFrom", {{"fieldRef", {{"fieldPath", "spec.nodeName"}}}}}});
  if (work != Work()) add(kWork, write_json(work).dump());
  add(kEphemeralMounts, ephemeral_mounts(trainer, pod_spec));
  const Json secret{{"name", token_secret_name(job)}, {"key", "token"}};
  variables.push_back({{"name", kToken}, {"valueFrom", {{"secretKeyRef", secret}}}});
  if (!may_have_gpus(trainer, spec)) add(kNoGpus, 1);
  for (const auto& [name, value] : c10d_variables(job, set, place.node_rank.value_or(-1), trainer))
    add(name, value);

  for (const Json& variable : items_at(trainer, "env")) {
    if (text_at(variable, "name") != kMasterPort) variables.push_back(variable);
  }
  return variables;
}

}  // namespace rankwise::job
