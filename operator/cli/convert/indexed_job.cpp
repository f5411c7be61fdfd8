#include "base/strformat.h"
#include "cli/convert/draft.h"

namespace rankwise::cli {
namespace {

constexpr int kJobBackoffLimit = 6;

/// Whether a rule is about the first container, which becomes the trainer.
bool covers_trainer(const Json& rule, const Draft& draft) {
  const std::string name = text_at(rule, "onExitCodes", "containerName");
  const Json::List& containers = items_at(draft.pod_template, "spec", "containers");
  return name.empty() || (!containers.empty() && text_at(containers.front(), "name") == name);
}

void take_failure_policy(const Json& policy, Draft& draft) {
  std::size_t index = 0;
  for (const Json& rule : items_at(policy, "rules")) {
    const std::string field = strformat("spec.podFailurePolicy.rules[{}]", index++);
    const std::string action = text_at(rule, "action");
    const Json::List& conditions = items_at(rule, "onPodConditions");
    // Disruptions are never charged anyway.
    if (action == "Ignore" && conditions.size() == 1 &&
        text_at(conditions[0], "type") == "DisruptionTarget")
      continue;
    if (action != "FailJob" || text_at(rule, "onExitCodes", "operator") != "In" ||
        !covers_trainer(rule, draft)) {
      draft.warn(field, "does not carry over");
      continue;
    }
    for (const Json& code : items_at(rule, "onExitCodes", "values"))
      job::append(draft.spec, {"restart", "fatalExitCodes"}, code);
  }
}

}  // namespace

Draft draft_from_indexed_job(const Manifest& source) {
  Draft draft(source);
  const Json& spec = member(source.object, "spec");
  const std::optional<int> nodes = job::int_of(member(spec, "completions"));
  if (!nodes) draft.refuse("spec.completions", "must be the number of pods");
  if (job::int_of(member(spec, "parallelism")).value_or(1) < *nodes) {
    draft.refuse("spec.parallelism",
                 "is less than completions, but a TrainingJob runs all its pods at once");
  }
  draft.spec.set("nodes", *nodes);
  job::put(draft.spec, {"restart", "limit"}, kJobBackoffLimit);
  draft.take_run_policy(spec, "spec");
  draft.pod_template = member(spec, "template");
  take_failure_policy(member(spec, "podFailurePolicy"), draft);
  draft.warn_of_rest(spec, "spec",
                     {"template", "completions", "completionMode", "parallelism", "backoffLimit",
                      "suspend", "activeDeadlineSeconds", "ttlSecondsAfterFinished",
                      "podFailurePolicy", "podReplacementPolicy", "selector", "manualSelector"});
  draft.template_field = "spec.template";
  draft.index_variable = "JOB_COMPLETION_INDEX";
  draft.configures_torchrun = false;
  const std::string name = text_at(source.object, "metadata", "name");
  const std::string subdomain = text_at(draft.pod_template, "spec", "subdomain");
  if (subdomain.empty() && *nodes > 1) {
    draft.warn(
        "spec.template",
        "had no subdomain, so its pods may have worked apart; now they are ranks of one training");
  }
  if (name.empty() || subdomain.empty()) return draft;
  draft.master_host = name + "-0";
  draft.domains = {subdomain};
  if (subdomain != name)
    draft.other_hosts = strformat("-([0-9]+|[$][^ ./]+)[.]{}([^-A-Za-z0-9_]|$)", subdomain);
  return draft;
}

}  // namespace rankwise::cli
