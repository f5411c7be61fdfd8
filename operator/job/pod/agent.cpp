#include <algorithm>

#include "base/strformat.h"
#include "job/names.h"
#include "job/pod/parts.h"
#include "protocol/agent_command.h"
#include "protocol/report.h"

namespace rankwise::job {
namespace {

constexpr const char* kAgentName = "rankwise-agent";
constexpr const char* kAgentInImage = "/usr/bin/rankwise";
constexpr const char* kAgentFolder = "/.rankwise/bin";
constexpr const char* kAgentInPod = "/.rankwise/bin/rankwise";
constexpr const char* kMasterVolume = "rankwise-master";
constexpr const char* kMasterFolder = "/.rankwise/master";
constexpr int kImageUser = 65532;
/// The kubelet divides this evenly among the termination messages of a pod's containers.
constexpr std::size_t kPodMessageBytes = std::size_t{12} * 1024;

/// An init container may use what the trainer will at no cost to the pod, and the same figures keep
/// the pod's QoS class and satisfy the same LimitRange.
Json installer_resources(const PodDraft& pod) {
  struct Default {
    const char *name, *request, *limit;
  };
  Json resources = Json::Map();
  for (const auto& [name, request, limit] :
       {Default{"cpu", "10m", "1"}, Default{"memory", "16Mi", "128Mi"}}) {
    const Json& own_limit = member(pod.trainer, "resources", "limits", name);
    const Json& own_request = member(pod.trainer, "resources", "requests", name);
    if (!own_limit.is_null()) {
      put(resources, {"limits", name}, own_limit);
      put(resources, {"requests", name}, own_request.is_null() ? own_limit : own_request);
    } else if (member(pod.spec, "resources", "limits", name).is_null()) {
      put(resources, {"limits", name}, limit);
      put(resources, {"requests", name}, request);
    }
  }
  return resources;
}

Json installer(const PodDraft& pod, const RenderOptions& options) {
  Json security{{"allowPrivilegeEscalation", false},
                {"capabilities", {{"drop", Json::List{"ALL"}}}},
                {"readOnlyRootFilesystem", true},
                {"runAsNonRoot", true},
                {"seccompProfile", {{"type", "RuntimeDefault"}}}};
  if (long_of(member(pod.spec, "securityContext", "runAsUser")).value_or(0) == 0) {
    security.set("runAsUser", kImageUser);
  }
  return {{"name", kAgentName},
          {"image", options.agent_image},
          {"imagePullPolicy", options.agent_pull_policy},
          {"command", Json::List{kAgentInImage}},
          {"args", protocol::install_arguments(kAgentInPod)},
          {"resources", installer_resources(pod)},
          {"securityContext", security},
          {"terminationMessagePolicy", "FallbackToLogsOnError"},
          {"volumeMounts", Json::List{Json{{"name", kAgentName}, {"mountPath", kAgentFolder}}}}};
}

void mount(PodDraft& pod, Json volume, const char* folder) {
  append(pod.trainer, {"volumeMounts"},
         {{"name", volume["name"]}, {"mountPath", folder}, {"readOnly", true}});
  append(pod.spec, {"volumes"}, std::move(volume));
}

/// Returns the file in which node 0's IP will appear.
std::string mount_master_ip(PodDraft& pod) {
  const std::string field = strformat("metadata.annotations['{}']", kMasterIpAnnotation);
  const Json item{{"path", "ip"}, {"fieldRef", {{"fieldPath", field}}}};
  mount(pod, {{"name", kMasterVolume}, {"downwardAPI", {{"items", Json::List{item}}}}},
        kMasterFolder);
  return strformat("{}/ip", kMasterFolder);
}

protocol::AgentSettings settings_for(const PodDraft& pod, const Spec& spec, const SetRecord& set) {
  const std::string report_file = text_at(pod.trainer, "terminationMessagePath");
  const std::size_t containers =
      items_at(pod.spec, "containers").size() + items_at(pod.spec, "initContainers").size();
  protocol::AgentSettings settings;
  settings.once_per_node = spec.launch == Launch::node;
  settings.restart_in_place = spec.restart.in_place;
  settings.restart_limit = set.restart_limit;
  settings.restarts = set.restarts_before;
  settings.fatal_exit_codes = spec.restart.fatal_exit_codes;
  settings.hang_timeout_seconds = spec.restart.hang_timeout_seconds;
  settings.preload = spec.restart.preload;
  settings.grace_period_seconds = int_of(member(pod.spec, "terminationGracePeriodSeconds"))
                                      .value_or(settings.grace_period_seconds);
  settings.report_file = report_file.empty() ? "/dev/termination-log" : report_file;
  // One share is left for a container that a webhook may inject.
  settings.report_bytes = std::clamp<std::size_t>(kPodMessageBytes / (containers + 1), 256,
                                                  protocol::kTerminationMessageBytes);
  return settings;
}

}  // namespace

void add_agent(PodDraft& pod, const Job& job, const SetRecord& set, const RenderOptions& options) {
  Json::List init_containers = items_at(pod.spec, "initContainers");
  init_containers.insert(init_containers.begin(), installer(pod, options));
  pod.spec.set("initContainers", std::move(init_containers));
  mount(pod, {{"name", kAgentName}, {"emptyDir", Json::Map()}}, kAgentFolder);
  for (const std::string& secret : options.agent_pull_secrets) {
    if (!find_item(member(pod.spec, "imagePullSecrets"), "name", secret).is_null()) continue;
    append(pod.spec, {"imagePullSecrets"}, {{"name", secret}});
  }

  protocol::AgentSettings settings = settings_for(pod, job.spec, set);
  if (set.nodes > 1) settings.master_ip_file = mount_master_ip(pod);
  std::vector<std::string> command = protocol::agent_arguments(settings);
  command.insert(command.begin(), kAgentInPod);
  std::ranges::move(strings_of(member(pod.trainer, "command")), std::back_inserter(command));
  pod.trainer.set("command", command);
}

}  // namespace rankwise::job
