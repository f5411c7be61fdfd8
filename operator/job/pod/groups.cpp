// Each set is a group of its own, so a queue never has to tell old pods from their replacements.
#include "job/names.h"
#include "job/pod/parts.h"

namespace rankwise::job {
namespace {

void set_kueue_group(Json& metadata, const std::string& name, int pods) {
  put(metadata, {"labels", "kueue.x-k8s.io/pod-group-name"}, name);
  put(metadata, {"annotations", "kueue.x-k8s.io/pod-group-total-count"}, std::to_string(pods));
}

void add_to_kueue(Json& metadata, const Job& job, const SetRecord& set) {
  set_kueue_group(metadata, group_name(job, set.number), set.nodes + set.queued_spares);
  // Kueue would otherwise take a replacement, whose affinity differs, for a pod of another kind.
  put(metadata, {"annotations", "kueue.x-k8s.io/role-hash"}, "main");
  // Topology-aware placement then puts neighbouring ranks near each other. It needs every pod
  // to have a rank.
  if (set.queued_spares == 0 && !job.spec.elastic) {
    put(metadata, {"annotations", "kueue.x-k8s.io/pod-group-pod-index-label"}, kNodeRankLabel);
  }
  // Kueue then frees the quota once the pods have ended, however they ended.
  put(metadata, {"annotations", "kueue.x-k8s.io/retriable-in-group"}, "false");
}

}  // namespace

void add_to_groups(PodDraft& pod, const Job& job, const SetRecord& set) {
  for (const auto& [key, value] : job.kueue_labels) put(pod.metadata, {"labels", key}, value);
  for (const auto& [key, value] : job.kueue_annotations) {
    put(pod.metadata, {"annotations", key}, value);
  }
  if (set.kueue) add_to_kueue(pod.metadata, job, set);

  const std::string group = group_name(job, set.number);
  if (set.gang == "Volcano") {
    put(pod.metadata, {"annotations", "scheduling.k8s.io/group-name"}, group);
    if (text_at(pod.spec, "schedulerName").empty()) pod.spec.set("schedulerName", "volcano");
  } else if (set.gang == "Coscheduling") {
    put(pod.metadata, {"labels", "scheduling.x-k8s.io/pod-group"}, group);
  }
}

void add_to_increment(Json& metadata, const Job& job, int set, const Increment& increment) {
  set_kueue_group(metadata, group_name(job, set, increment.number), increment.size);
  put(metadata, {"labels", kIncrementLabel}, std::to_string(increment.number));
}

Json render_pod_group(const Job& job, const SetRecord& set) {
  if (set.gang.empty()) return {};
  const bool is_volcano = set.gang == "Volcano";
  Json spec{{"minMember", job.spec.elastic ? job.spec.elastic->sizes.front() : set.nodes}};
  if (is_volcano) {
    if (!job.spec.volcano_queue.empty()) spec.set("queue", job.spec.volcano_queue);
    put(spec, {"priorityClassName"},
        member(Json::parse(job.spec.pod_template), "spec", "priorityClassName"));
  }
  return {
      {"apiVersion", is_volcano ? "scheduling.volcano.sh/v1beta1" : "scheduling.x-k8s.io/v1alpha1"},
      {"kind", "PodGroup"},
      {"metadata", owned_metadata(job, group_name(job, set.number))},
      {"spec", spec}};
}

}  // namespace rankwise::job
