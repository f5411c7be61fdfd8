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

bool is_alone(const Job& job, const SetRecord& set) { return set.nodes == 1 && !job.spec.elastic; }

/// Not those above the size that the set began to aim for. A program refuses to start if it cannot
/// run at one of these, and scaling a job must not end it for a size that it may never have.
std::string world_sizes(const Spec& spec, const SetRecord& set) {
  std::string list;
  for (const int nodes : spec.elastic->sizes) {
    if (list.empty() || nodes <= set.roster->first_aim)
      list += strformat("{}{}", list.empty() ? "" : ",", nodes * spec.processes_per_node);
  }
  return list;
}

/// torchrun's c10d rendezvous ignores the master's address, and has no host if DNS lags.
StringMap c10d_variables(const Job& job, const SetRecord& set, int node_rank, const Json& trainer) {
  if (is_alone(job, set) || job.spec.launch == Launch::ranks) return {};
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

StringMap history_variables(const Status& status) {
  StringMap variables;
  if (status.work != protocol::Work()) variables[protocol::kWork] = write_json(status.work).dump();
  std::vector<protocol::Divergence> divergences;
  for (const Failure& failure : status.failures) {
    if (failure.step && failure.unsound_from)
      divergences.push_back({failure.attempt, *failure.step, *failure.unsound_from});
  }
  if (!divergences.empty()) variables[protocol::kDivergences] = write_json(divergences).dump();
  return variables;
}

Json::List pod_variables(const Job& job, const SetRecord& set, const Place& place,
                         const StringMap& history, const Json& trainer, const Json& pod_spec) {
  using namespace protocol;
  const Spec& spec = job.spec;
  Json::List variables;
  const auto add = [&](const std::string& name, const auto& value) {
    variables.push_back({{"name", name}, {"value", strformat("{}", value)}});
  };

  const int fixed_rank = spec.elastic ? -1 : place.node_rank.value_or(-1);
  const std::string node_rank = fixed_rank >= 0 ? std::to_string(fixed_rank) : kUnknownNodeRank;
  // One node needs no DNS, whose answer may lag behind the pod.
  const std::string master =
      is_alone(job, set) ? "127.0.0.1" : strformat("{}.{}", host_name(job, 0), job.name);
  for (const std::string prefix : {"", kTorchrunPrefix}) {
    add(prefix + kMasterAddr, master);
    add(prefix + kMasterPort, spec.master_port);
    add(prefix + kNodeRank, node_rank);
    add(prefix + kNumNodes, spec.elastic ? kUnknownNodes : std::to_string(set.nodes));
    add(prefix + kProcessesPerNode, spec.processes_per_node);
  }
  add(kWorldSize,
      spec.elastic ? kUnknownWorldSize : std::to_string(set.nodes * spec.processes_per_node));
  if (spec.elastic) add(kWorldSizes, world_sizes(spec, set));
  if (spec.pod_is_one_rank()) {
    add(kRank, node_rank);
    add(kLocalRank, 0);
  }
  if (spec.seed) add(kSeed, *spec.seed);
  add(kTopology, spec.topology);
  add(kBackend, spec.backend);
  add(kAttempt, place.is_newcomer ? set.roster->first_attempt : set.first_attempt);
  if (set.roster) add(kMemberPort, member_port(job, place.member));
  if (place.is_newcomer || spec.elastic) add(kMember, static_cast<int>(place.member));
  add(kSet, set_identity(job, set.number));
  add(kJob, strformat("{}/{}", job.ns, job.name));
  add(kJobName, job.name);
  if (const auto& code = code_of(job, set)) add(kCodeVersion, code->version);
  variables.push_back(
      {{"name", kMachine}, {"valueFrom", {{"fieldRef", {{"fieldPath", "spec.nodeName"}}}}}});
  for (const auto& [name, value] : history) add(name, value);
  add(kEphemeralMounts, ephemeral_mounts(trainer, pod_spec));
  const Json secret{{"name", token_secret_name(job)}, {"key", "token"}};
  variables.push_back({{"name", kToken}, {"valueFrom", {{"secretKeyRef", secret}}}});
  if (!may_have_gpus(trainer, spec)) add(kNoGpus, 1);
  if (spec.gpus_per_node > 0 && !spec.health_check.empty()) add(kGpus, spec.gpus_per_node);
  for (const auto& [name, value] : c10d_variables(job, set, fixed_rank, trainer)) add(name, value);

  for (const Json& variable : items_at(trainer, "env")) {
    if (text_at(variable, "name") != kMasterPort) variables.push_back(variable);
  }
  return variables;
}

}  // namespace rankwise::job
