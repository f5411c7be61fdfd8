#include <algorithm>

#include "job/pod/parts.h"

namespace rankwise::job {
namespace {

void set_gpu_limit(Json& trainer, const Spec& spec) {
  const std::string_view name = spec.gpu_resource;
  if (spec.gpus_per_node == 0 && member(trainer, "resources", "limits", name).is_null()) return;
  const std::string count = std::to_string(spec.gpus_per_node);
  put(trainer, {"resources", "limits", name}, count);
  if (!member(trainer, "resources", "requests", name).is_null()) {
    put(trainer, {"resources", "requests", name}, count);
  }
}

/// NVIDIA's images set this variable to "all", and only a device plugin's value replaces that.
void hide_gpus(Json& container, const Spec& spec) {
  const char* const name = "NVIDIA_VISIBLE_DEVICES";
  if (may_have_gpus(container, spec) ||
      !find_item(member(container, "env"), "name", name).is_null())
    return;
  append(container, {"env"}, {{"name", name}, {"value", "void"}});
}

}  // namespace

bool may_have_gpus(const Json& container, const Spec& spec) {
  const Json& limits = member(container, "resources", "limits");
  const auto is_gpu = [&](const auto& limit) {
    const auto& [name, count] = limit;
    const bool is_named_so = name == spec.gpu_resource || name.find("gpu") != name.npos ||
                             name.find("nvidia") != name.npos || name.find("cuda") != name.npos;
    return is_named_so && count != Json(0) && count != Json("0");
  };
  const Json& chosen = find_item(member(container, "env"), "name", "NVIDIA_VISIBLE_DEVICES");
  return (limits.is_map() && std::ranges::any_of(limits.map(), is_gpu)) ||
         !items_at(container, "resources", "claims").empty() ||
         (!chosen.is_null() && text_at(chosen, "value") != "void");
}

void assign_gpus(PodDraft& pod, const Spec& spec) {
  set_gpu_limit(pod.trainer, spec);
  hide_gpus(pod.trainer, spec);
  for (const char* kind : {"initContainers", "containers"}) {
    Json::List containers = items_at(pod.spec, kind);
    for (Json& container : containers) hide_gpus(container, spec);
    if (!containers.empty()) pod.spec.set(kind, std::move(containers));
  }
}

}  // namespace rankwise::job
