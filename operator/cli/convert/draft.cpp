#include "cli/convert/draft.h"

#include <algorithm>

#include "base/strformat.h"
#include "cli/convert/rewrite.h"
#include "cli/convert/trainer.h"
#include "job/names.h"

namespace rankwise::cli {
namespace {

/// Leaves out what a controller or kubectl wrote into an exported object.
Json own_entries(const Json& entries) {
  Json::Map kept = entries.is_map() ? entries.map() : Json::Map();
  std::erase_if(kept, [](const auto& entry) {
    const std::string& key = entry.first;
    return key == "controller-uid" || key == "job-name" ||
           key.starts_with("batch.kubernetes.io/") || key.starts_with("training.kubeflow.org/") ||
           key == "kubectl.kubernetes.io/last-applied-configuration";
  });
  return kept.empty() ? Json() : Json(std::move(kept));
}

Json labels_and_annotations(const Json& metadata) {
  Json kept;
  for (const char* key : {"labels", "annotations"})
    job::put(kept, {key}, own_entries(member(metadata, key)));
  return kept;
}

/// Points every reader of the completion index, in a variable or a volume, at our label.
Json with_node_rank_label(const Json& value) {
  if (value.is_list()) {
    Json::List items;
    for (const Json& item : value.list()) items.push_back(with_node_rank_label(item));
    return items;
  }
  if (!value.is_map()) return value;
  Json::Map entries;
  for (const auto& [key, item] : value.map()) entries[key] = with_node_rank_label(item);
  if (text_at(value, "fieldPath").find("job-completion-index") != std::string::npos) {
    entries["fieldPath"] = strformat("metadata.labels['{}']", job::kNodeRankLabel);
  }
  return entries;
}

void adapt_other_container(Json& container, const std::string& field, Draft& draft) {
  const auto sets = [&](const std::string& name) {
    return !job::find_item(member(container, "env"), "name", name).is_null();
  };
  const std::string text = container.dump();
  for (const char* name : {"WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"}) {
    if (draft.index_variable != "RANK" || sets(name) || !mentions(text, name)) continue;
    draft.fail(field, strformat("uses {}, which only the training container gets", name));
  }
  if (!draft.master_host.empty() &&
      replace_host(text, draft.master_host, draft.domains, "") != text) {
    draft.fail(field,
               strformat("names the host {}; node 0 is now <job>-0.<job>", draft.master_host));
  }
  if (!container.is_map() || sets(draft.index_variable)) return;
  if (draft.spec.contains("elastic")) {
    if (mentions(text, draft.index_variable))
      draft.fail(field, strformat("uses {}, but the pods of an elastic job change their ranks",
                                  draft.index_variable));
    return;
  }
  const Json index{
      {"fieldRef", {{"fieldPath", strformat("metadata.labels['{}']", job::kNodeRankLabel)}}}};
  job::append(container, {"env"}, {{"name", draft.index_variable}, {"valueFrom", index}});
}

void compare_with_rival(const Json& trainer, const Json& rival, const std::string& field,
                        Draft& draft) {
  for (const char* key : {"image", "command", "args", "env", "envFrom", "workingDir"}) {
    if (member(trainer, key) == member(rival, key)) continue;
    draft.fail(strformat("{}.{}", field, key),
               "differs from the Worker's, but all pods of a TrainingJob run the same");
  }
}

Json adapt_trainers(const Json& container, const std::string& field, Draft& draft) {
  Draft scratch = draft;
  Json trainer = adapt_trainer(container, field, draft);
  const Json::List& rivals = items_at(draft.rival_template, "spec", "containers");
  if (rivals.empty()) return trainer;
  const auto name_of = [](const Json& rival) { return text_at(rival, "name"); };
  const auto named = std::ranges::find(rivals, name_of(container), name_of);
  const std::size_t index = named == rivals.end() ? 0 : named - rivals.begin();
  const std::string rival_field = strformat("{}.spec.containers[{}]", draft.rival_field, index);
  compare_with_rival(trainer, adapt_trainer(rivals[index], rival_field, scratch), rival_field,
                     draft);
  return trainer;
}

void adapt_containers(Json& pod, Draft& draft) {
  for (const std::string_view kind : {"initContainers", "containers"}) {
    Json::List containers = items_at(pod, kind);
    for (std::size_t i = 0; i < containers.size(); ++i) {
      const std::string field = draft.template_field.ends_with("template")
                                    ? strformat("{}.spec.{}[{}]", draft.template_field, kind, i)
                                    : draft.template_field;
      const bool trains =
          kind == "containers" &&
          (draft.container_name.empty() ? i == 0
                                        : text_at(containers[i], "name") == draft.container_name);
      if (!trains) {
        adapt_other_container(containers[i], field, draft);
        continue;
      }
      containers[i] = adapt_trainers(containers[i], field, draft);
      if (i > 0) draft.spec.set("containerName", draft.container_name);
    }
    if (!containers.empty()) pod.set(std::string(kind), std::move(containers));
  }
  pod = with_node_rank_label(pod);
}

}  // namespace

void Draft::warn_of_rest(const Json& object, const std::string& field,
                         std::initializer_list<std::string_view> handled) {
  if (!object.is_map()) return;
  for (const auto& [key, value] : object.map()) {
    if (value.is_null() || std::ranges::find(handled, key) != handled.end()) continue;
    warn(strformat("{}.{}", field, key), "does not carry over");
  }
}

void Draft::take_run_policy(const Json& policy, const std::string& field) {
  for (const char* key : {"activeDeadlineSeconds", "ttlSecondsAfterFinished"})
    job::put(spec, {key}, member(policy, key));
  if (job::is_true(member(policy, "suspend"))) spec.set("suspend", true);
  if (!member(policy, "backoffLimit").is_null())
    job::put(spec, {"restart", "limit"}, policy["backoffLimit"]);
  if (spec.contains("activeDeadlineSeconds")) {
    warn(field + ".activeDeadlineSeconds",
         "now runs from when all pods are scheduled, so time in a queue is not counted");
  }
}

void Draft::refuse(const std::string& field, const std::string& message) const {
  throw ConfigError(source.describe({field, message}));
}

Json Draft::finish() {
  Json pod = member(pod_template, "spec");
  if (items_at(pod, "containers").empty() ||
      !std::ranges::all_of(items_at(pod, "containers"), &Json::is_map)) {
    refuse(template_field + ".spec.containers", "must be a list of containers");
  }
  job::put(pod, {"restartPolicy"}, nullptr);
  for (const char* key : {"hostname", "subdomain"}) {
    if (member(pod, key).is_null()) continue;
    warn(strformat("{}.spec.{}", template_field, key),
         "is dropped: Rankwise names the pods, and node 0 is $(MASTER_ADDR)");
    job::put(pod, {key}, nullptr);
  }
  adapt_containers(pod, *this);
  job::put(spec, {"template", "metadata"},
           labels_and_annotations(member(pod_template, "metadata")));
  job::put(spec, {"template", "spec"}, std::move(pod));

  const Json& old_metadata = member(source.object, "metadata");
  Json metadata = labels_and_annotations(old_metadata);
  for (const char* key : {"name", "generateName", "namespace"})
    job::put(metadata, {key}, member(old_metadata, key));
  for (const char* key : {"ownerReferences", "finalizers"}) {
    if (!items_at(old_metadata, key).empty())
      warn(strformat("metadata.{}", key), "does not carry over");
  }
  return {{"apiVersion", job::kApiVersion},
          {"kind", job::kKind},
          {"metadata", metadata},
          {"spec", spec}};
}

}  // namespace rankwise::cli
