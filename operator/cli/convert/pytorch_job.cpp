#include <strings.h>

#include <charconv>
#include <numeric>

#include "base/strformat.h"
#include "cli/convert/draft.h"

namespace rankwise::cli {
namespace {

constexpr const char* kReplicasField = "spec.pytorchReplicaSpecs";
constexpr const char* kContainer = "pytorch";

struct Role {
  std::string field;
  Json spec;
  int replicas = 0;
};

/// The Master first. Kubeflow accepts the names in any case.
std::vector<Role> roles_of(Draft& draft) {
  const Json& specs = member(draft.source.object, "spec", "pytorchReplicaSpecs");
  if (!specs.is_map()) draft.refuse(kReplicasField, "is required");
  std::vector<Role> roles;
  for (const auto& [name, spec] : specs.map()) {
    const std::string field = strformat("{}.{}", kReplicasField, name);
    const bool is_master = ::strcasecmp(name.c_str(), "Master") == 0;
    if (!is_master && ::strcasecmp(name.c_str(), "Worker") != 0)
      draft.refuse(field, "must be Master or Worker");
    const int replicas =
        member(spec, "replicas").is_null() ? 1 : job::int_of(spec["replicas"]).value_or(-1);
    if (replicas < 0 || replicas > 100'000)
      draft.refuse(field + ".replicas", "must be a count of pods");
    draft.warn_of_rest(spec, field, {"replicas", "template", "restartPolicy"});
    if (replicas > 0)
      roles.insert(is_master ? roles.begin() : roles.end(), {field, spec, replicas});
  }
  if (roles.empty()) draft.refuse(kReplicasField, "has no replicas");
  return roles;
}

void warn_of_differences(const Json& kept, const Json& lost, const std::string& field,
                         Draft& draft) {
  if (kept == lost) return;
  if (kept.is_map() && lost.is_map()) {
    Json::Map keys = kept.map();
    keys.insert(lost.map().begin(), lost.map().end());
    for (const auto& entry : keys) {
      warn_of_differences(member(kept, entry.first), member(lost, entry.first),
                          field + "." + entry.first, draft);
    }
  } else if (kept.is_list() && lost.is_list() && kept.list().size() == lost.list().size()) {
    for (std::size_t i = 0; i < kept.list().size(); ++i) {
      warn_of_differences(kept.list()[i], lost.list()[i], strformat("{}[{}]", field, i), draft);
    }
  } else {
    draft.warn(field, "differs from the Worker's, which all pods now get");
  }
}

void take_roles(Draft& draft) {
  const std::vector<Role> roles = roles_of(draft);
  const Role& kept = roles.back();
  draft.spec.set("nodes", roles.front().replicas + (roles.size() > 1 ? kept.replicas : 0));
  draft.pod_template = member(kept.spec, "template");
  draft.template_field = kept.field + ".template";
  if (roles.size() > 1) draft.rival_template = member(roles.front().spec, "template");
  draft.rival_field = roles.front().field + ".template";
  for (const char* key : {"template", "restartPolicy"}) {
    warn_of_differences(member(kept.spec, key), member(roles.front().spec, key),
                        strformat("{}.{}", roles.front().field, key), draft);
  }
  if (!job::find_item(member(draft.pod_template, "spec", "containers"), "name", kContainer)
           .is_null()) {
    draft.container_name = kContainer;
  }

  const std::string policy = text_at(kept.spec, "restartPolicy");
  if (policy == "Never") return job::put(draft.spec, {"restart", "limit"}, 0);
  if (member(draft.spec, "restart", "limit").is_null()) {
    draft.warn(kept.field + ".restartPolicy",
               "restarted without limit; now restart.limit is 3 unless you set it");
  }
  if (policy == "ExitCode") {
    std::vector<int> permanent(127);
    std::iota(permanent.begin(), permanent.end(), 1);
    job::put(draft.spec, {"restart", "fatalExitCodes"}, permanent);
  }
}

void take_process_count(const Json& count, const std::string& field, Draft& draft) {
  const std::string text = count.is_string() ? count.as<std::string>() : count.dump();
  if (count.is_null() || text == "gpu") return;
  int number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ptr ==
          text.data() + text.size() &&
      number > 0) {
    draft.processes = number;
  } else if (text != "auto" ||
             draft.pod_template.dump().find("nvidia.com/gpu") == std::string::npos) {
    draft.warn(
        field,
        strformat("{} becomes one process for each GPU, else one; set processesPerNode", text));
  }
}

void take_elastic_policy(const Json& policy, Draft& draft) {
  if (policy.is_null()) return;
  take_process_count(member(policy, "nProcPerNode"), "spec.elasticPolicy.nProcPerNode", draft);
  if (member(draft.spec, "restart", "limit").is_null())
    job::put(draft.spec, {"restart", "limit"}, member(policy, "maxRestarts"));
  draft.warn_of_rest(policy, "spec.elasticPolicy",
                     {"nProcPerNode", "maxRestarts", "minReplicas", "maxReplicas"});
}

/// Kubeflow runs `replicas` pods, and only an autoscaler or a user moves that within the range.
void take_elastic_range(const Json& policy, Draft& draft) {
  const int replicas = draft.spec.get("nodes", 1);
  const auto bound = [&](const char* key, const char* other) {
    const Json& value = member(policy, key).is_null() ? member(policy, other) : policy[key];
    const int count = value.is_null() ? replicas : job::int_of(value).value_or(0);
    if (count < 1) draft.refuse(strformat("spec.elasticPolicy.{}", key), "must be a count of pods");
    return count;
  };
  const int least = bound("minReplicas", "maxReplicas"), most = bound("maxReplicas", "minReplicas");
  if (least == most) return;
  if (least > std::min(most, replicas))
    return draft.fail("spec.elasticPolicy.minReplicas",
                      "is above maxReplicas or the number of pods");
  job::put(draft.spec, {"elastic", "minNodes"}, least);
  if (most < replicas) draft.spec.set("nodes", most);
  if (most > replicas) {
    draft.warn("spec.elasticPolicy.maxReplicas",
               strformat("the job grows to its {} replicas; set nodes to {} to let it grow further",
                         replicas, most));
  }
}

void take_scheduling_policy(const Json& policy, Draft& draft) {
  const std::string field = "spec.runPolicy.schedulingPolicy";
  if (!member(policy, "queue").is_null() ||
      text_at(draft.pod_template, "spec", "schedulerName") == "volcano") {
    job::put(draft.spec, {"scheduling", "gang"}, "Volcano");
    job::put(draft.spec, {"scheduling", "queue"}, member(policy, "queue"));
  } else if (!policy.is_null()) {
    draft.warn(field, "does not say which gang scheduler it is for; set scheduling.gang");
  }
  if (policy.contains("priorityClass") && member(draft.pod_template, "spec").is_map()) {
    job::put(draft.pod_template, {"spec", "priorityClassName"}, policy["priorityClass"]);
  }
  const Json& least = member(draft.spec, "elastic", "minNodes");
  if (policy.contains("minAvailable") &&
      policy["minAvailable"] != (least.is_null() ? draft.spec["nodes"] : least)) {
    draft.warn(field + ".minAvailable", "a gang is always all the pods that the job needs");
  }
  draft.warn_of_rest(policy, field, {"queue", "priorityClass", "minAvailable"});
}

}  // namespace

Draft draft_from_pytorch_job(const Manifest& source) {
  Draft draft(source);
  const Json& spec = member(source.object, "spec");
  const Json& policy = member(spec, "runPolicy");
  draft.take_run_policy(policy, "spec.runPolicy");
  take_elastic_policy(member(spec, "elasticPolicy"), draft);
  take_roles(draft);
  take_elastic_range(member(spec, "elasticPolicy"), draft);
  take_process_count(member(spec, "nprocPerNode"), "spec.nprocPerNode", draft);
  take_scheduling_policy(member(policy, "schedulingPolicy"), draft);
  draft.warn_of_rest(spec, "spec",
                     {"pytorchReplicaSpecs", "nprocPerNode", "elasticPolicy", "runPolicy"});
  draft.warn_of_rest(policy, "spec.runPolicy",
                     {"activeDeadlineSeconds", "ttlSecondsAfterFinished", "suspend", "backoffLimit",
                      "schedulingPolicy"});
  if (const std::string name = text_at(source.object, "metadata", "name"); !name.empty()) {
    draft.master_host = name + "-master-0";
    draft.domains = {text_at(source.object, "metadata", "namespace")};
    draft.other_hosts = "(^|[^-/A-Za-z0-9_]|//)" + name +
                        "-worker-[0-9$]|[$][{(]?[A-Za-z_]+[})]?-(master|worker)-[0-9]";
  }
  draft.index_variable = "RANK";
  // Kubeflow multiplies WORLD_SIZE by nprocPerNode only when that is a number.
  const bool counts_processes =
      draft.processes.value_or(1) > 1 && !member(spec, "nprocPerNode").is_null();
  draft.old_variables = {{"RANK", "$(NODE_RANK)"}};
  if (!counts_processes) draft.old_variables["WORLD_SIZE"] = "$(NNODES)";
  return draft;
}

}  // namespace rankwise::cli
