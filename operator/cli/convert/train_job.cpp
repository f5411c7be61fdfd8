// A TrainJob of Kubeflow Trainer is a few settings over the JobSet of its runtime.
#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "base/strformat.h"
#include "cli/convert/draft.h"
#include "cli/convert/launcher_flags.h"

namespace rankwise::cli {
namespace {

constexpr const char* kNode = "node";

/// As Kubernetes patches: maps by key, lists of named things by name, and the rest whole.
Json merged(const Json& base, const Json& patch) {
  if (patch.is_null()) return base;
  if (base.is_map() && patch.is_map()) {
    Json result = base;
    for (const auto& [key, value] : patch.map()) result.set(key, merged(member(base, key), value));
    return result;
  }
  if (!base.is_list() || !patch.is_list()) return patch;
  Json::List items = base.list();
  for (const Json& item : patch.list()) {
    const char* key = member(item, "mountPath").is_null() ? "name" : "mountPath";
    if (text_at(item, key).empty()) return patch;
    const auto same = std::ranges::find(items, text_at(item, key),
                                        [&](const Json& known) { return text_at(known, key); });
    if (same == items.end()) {
      items.push_back(item);
    } else {  // A variable has a value or a source, never both.
      *same = item.contains("value") || item.contains("valueFrom") ? item : merged(*same, item);
    }
  }
  return items;
}

/// What Kubeflow ships under the name torch-distributed, but for its image.
Json stock_runtime() {
  Json job{{"name", kNode}};
  job::append(job, {"template", "spec", "template", "spec", "containers"}, Json{{"name", kNode}});
  Json spec;
  job::put(spec, {"mlPolicy", "torch"}, Json::Map());
  job::append(spec, {"template", "spec", "replicatedJobs"}, job);
  return spec;
}

Json runtime_spec(const Json& runtime, Draft& draft) {
  const Json& spec = member(draft.source.object, "spec");
  const std::string name = text_at(spec, "runtimeRef", "name");
  if (!runtime.is_null()) {
    if (!member(runtime, "spec", "mlPolicy", "torch").is_null()) return runtime["spec"];
    draft.refuse("spec.runtimeRef",
                 strformat("{} has no torch policy, and only those convert", name));
  }
  if (name != "torch-distributed" || text_at(spec, "trainer", "image").empty()) {
    draft.refuse("spec.runtimeRef",
                 strformat("the pods come from the runtime {}: give it too, from `kubectl get "
                           "clustertrainingruntime {} -o yaml`",
                           name, name));
  }
  draft.warn("spec.runtimeRef",
             "is taken to be as Kubeflow ships it; if yours differs, give it too");
  return stock_runtime();
}

/// The JobSet, with the job's patches.
Json job_set_of(const Json& runtime, Draft& draft) {
  const Json& spec = member(draft.source.object, "spec");
  Json job_set = member(runtime, "template");
  for (const Json& patch : items_at(spec, "runtimePatches")) {
    job_set = merged(job_set, member(patch, "trainingRuntimeSpec", "template"));
    if (member(patch, "trainingRuntimeSpec", "template", "metadata").is_null()) continue;
    draft.warn("spec.runtimePatches", "the JobSet's labels and annotations do not carry over");
  }
  if (items_at(job_set, "spec", "replicatedJobs").size() != 1 ||
      !member(spec, "initializer").is_null()) {
    draft.refuse("spec",
                 "has steps beside the training, such as initializers; make them init containers");
  }
  return job_set;
}

/// Releases before runtimePatches had these.
void take_overrides(Draft& draft) {
  const Json& spec = member(draft.source.object, "spec");
  for (const char* kind : {"podTemplateOverrides", "podSpecOverrides"}) {
    for (Json patch : items_at(spec, kind)) {
      if (job::find_item(member(patch, "targetJobs"), "name", kNode).is_null()) continue;
      job::put(patch, {"targetJobs"}, nullptr);
      const bool is_spec = std::string_view(kind) == "podSpecOverrides";
      draft.pod_template = merged(draft.pod_template, is_spec ? Json{{"spec", patch}} : patch);
    }
  }
}

void take_trainer(const Json& trainer, Draft& draft) {
  Json container{{"name", kNode}};
  for (const char* key : {"image", "command", "args", "env"})
    job::put(container, {key}, member(trainer, key));
  job::put(container, {"resources"}, member(trainer, "resourcesPerNode"));
  Json patch;
  job::append(patch, {"spec", "containers"}, container);
  draft.pod_template = merged(draft.pod_template, patch);
  draft.warn_of_rest(
      trainer, "spec.trainer",
      {"image", "command", "args", "env", "resourcesPerNode", "numNodes", "numProcPerNode"});
}

/// Unless it is a number: one for each GPU, else one for each CPU.
void take_process_count(const Json& count, Draft& draft) {
  const auto text_of = [](const Json& value) {
    return value.is_string() ? value.as<std::string>() : value.dump();
  };
  const Json& resources = member(
      job::find_item(member(draft.pod_template, "spec", "containers"), "name", kNode), "resources");
  draft.processes = literal_count(text_of(count));
  const Json limits = member(resources, "limits").is_map() ? resources["limits"] : Json::Map();
  for (const auto& [name, limit] : limits.map()) {
    if (name.find("gpu") == name.npos || !literal_count(text_of(limit))) continue;
    if (name != "nvidia.com/gpu") draft.spec.set("gpuResource", name);
    if (text_of(count) != "cpu") return;
  }
  const std::string cpus =
      text_of(merged(member(limits, "cpu"), member(resources, "requests", "cpu")));
  const double whole =
      std::ceil(std::strtod(cpus.c_str(), nullptr) / (cpus.ends_with('m') ? 1000 : 1));
  if (!draft.processes && whole > 1) draft.processes = static_cast<int>(std::min(whole, 1e6));
}

}  // namespace

Draft draft_from_train_job(const Manifest& source, const Json& runtime) {
  Draft draft(source);
  const Json& spec = member(source.object, "spec");
  const Json base = runtime_spec(runtime, draft);
  const Json job_set = job_set_of(base, draft);
  const Json& job = member(items_at(job_set, "spec", "replicatedJobs").front(), "template", "spec");
  draft.pod_template = member(job, "template");
  draft.template_field = "spec.trainer";
  draft.container_name = kNode;
  take_overrides(draft);
  take_trainer(member(spec, "trainer"), draft);
  draft.spec.set("nodes", job::int_of(merged(member(base, "mlPolicy", "numNodes"),
                                             member(spec, "trainer", "numNodes")))
                              .value_or(1));
  take_process_count(merged(member(base, "mlPolicy", "torch", "numProcPerNode"),
                            member(spec, "trainer", "numProcPerNode")),
                     draft);

  draft.take_run_policy(spec, "spec");
  job::put(
      draft.spec, {"restart", "limit"},
      merged(member(job, "backoffLimit"), member(job_set, "spec", "failurePolicy", "maxRestarts")));
  if (!member(base, "podGroupPolicy", "volcano").is_null()) {
    job::put(draft.spec, {"scheduling", "gang"}, "Volcano");
    job::put(draft.spec, {"scheduling", "queue"},
             member(job_set, "metadata", "annotations", "scheduling.volcano.sh/queue-name"));
  } else if (!member(base, "podGroupPolicy", "coscheduling").is_null()) {
    job::put(draft.spec, {"scheduling", "gang"}, "Coscheduling");
  }
  draft.warn_of_rest(spec, "spec",
                     {"runtimeRef", "trainer", "runtimePatches", "podTemplateOverrides",
                      "podSpecOverrides", "suspend", "activeDeadlineSeconds", "managedBy"});
  draft.index_variable = "JOB_COMPLETION_INDEX";
  if (const std::string name = text_at(source.object, "metadata", "name"); !name.empty()) {
    draft.master_host = name + "-node-0-0";
    draft.domains = {name};
    draft.other_hosts = name + "-node-0-[0-9$]";
  }
  return draft;
}

}  // namespace rankwise::cli
