#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "base/strformat.h"
#include "job/names.h"
#include "job/pod/parts.h"
#include "protocol/agent_command.h"
#include "protocol/report.h"
#include "protocol/variables.h"

namespace rankwise::job {
namespace {

constexpr const char* kAgentName = "rankwise-agent";
constexpr const char* kAgentInImage = "/usr/bin/rankwise";
constexpr const char* kAgentFolder = "/.rankwise/bin";
constexpr const char* kCacheVolume = "rankwise-cache";
constexpr const char* kMasterVolume = "rankwise-master";
constexpr const char* kMasterFolder = "/.rankwise/master";
constexpr int kImageUser = 65532;
/// The kubelet divides this evenly among the termination messages of a pod's containers.
constexpr std::size_t kPodMessageBytes = std::size_t{12} * 1024;

/// Just under a whole number of CPUs; null for any other quantity.
Json fraction_below(const Json& quantity) {
  const std::string text = quantity.is_string() ? quantity.as<std::string>() : quantity.dump();
  const double millis = std::strtod(text.c_str(), nullptr) * (text.ends_with('m') ? 1 : 1000);
  const bool is_whole = millis >= 1000 && millis < 1e12 && std::fmod(millis, 1000) == 0;
  return is_whole ? Json(strformat("{:.0f}m", millis - 1)) : Json();
}

/// An init container may use what the trainer will at no cost to the pod. The same figures keep the
/// pod's QoS class, satisfy the same LimitRange, and ask a queue for nothing more.
Json installer_resources(const PodDraft& pod) {
  Json resources = Json::Map();
  for (const char* name : {"cpu", "memory"}) {
    for (const char* kind : {"limits", "requests"}) {
      put(resources, {kind, name}, member(pod.trainer, "resources", kind, name));
    }
  }
  // Whole CPUs would be reserved for it with no regard to the GPUs, and passed on to the trainer.
  const Json fraction = fraction_below(member(resources, "limits", "cpu"));
  const Json& request = member(resources, "requests", "cpu");
  if (!fraction.is_null() && (request.is_null() || fraction_below(request) == fraction)) {
    put(resources, {"limits", "cpu"}, fraction);
    put(resources, {"requests", "cpu"}, fraction);
  }
  return resources;
}

Json installer(const PodDraft& pod, const RenderOptions& options) {
  Json security{{"allowPrivilegeEscalation", false},
                {"capabilities", {{"drop", Json::List{"ALL"}}}},
                {"readOnlyRootFilesystem", true},
                {"runAsNonRoot", true},
                {"seccompProfile", {{"type", "RuntimeDefault"}}}};
  // Otherwise the image or the cluster chooses: OpenShift refuses a user outside its own range.
  if (long_of(member(pod.spec, "securityContext", "runAsUser")) == 0) {
    security.set("runAsUser", kImageUser);
  }
  return {{"name", kAgentName},
          {"image", options.agent_image},
          {"imagePullPolicy", options.agent_pull_policy},
          {"command", Json::List{kAgentInImage}},
          {"args", protocol::install_arguments(protocol::kAgentInPod)},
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

void mount_annotations(PodDraft& pod, protocol::AgentSettings& settings) {
  Json::List items;
  const auto file_of = [&](const char* annotation, const char* name) {
    const std::string field = strformat("metadata.annotations['{}']", annotation);
    items.push_back({{"path", name}, {"fieldRef", {{"fieldPath", field}}}});
    return strformat("{}/{}", kMasterFolder, name);
  };
  settings.master_ip_file = file_of(kMasterIpAnnotation, "ip");
  settings.all_started_file = file_of(kAllStartedAnnotation, "all-started");
  mount(pod, {{"name", kMasterVolume}, {"downwardAPI", {{"items", items}}}}, kMasterFolder);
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
  settings.marks_start = true;
  settings.preload = spec.restart.preload;
  settings.setup = spec.setup;
  settings.health_check = spec.health_check;
  settings.health_check_seconds = spec.health_check_seconds;
  settings.non_finite_steps = spec.restart.non_finite_steps;
  if (spec.elastic) settings.first_nodes = set.nodes;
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
  append(pod.spec, {"volumes"}, {{"name", kCacheVolume}, {"emptyDir", Json::Map()}});
  append(pod.trainer, {"volumeMounts"},
         {{"name", kCacheVolume}, {"mountPath", protocol::kCacheDirInPod}});
  for (const std::string& secret : options.agent_pull_secrets) {
    if (!find_item(member(pod.spec, "imagePullSecrets"), "name", secret).is_null()) continue;
    append(pod.spec, {"imagePullSecrets"}, {{"name", secret}});
  }

  protocol::AgentSettings settings = settings_for(pod, job.spec, set);
  settings.code_parts = code_of(job, set).value_or(protocol::Code()).parts;
  if (set.nodes > 1 || job.spec.elastic) mount_annotations(pod, settings);
  std::vector<std::string> command = protocol::agent_arguments(settings);
  command.insert(command.begin(), protocol::kAgentInPod);
  std::ranges::move(strings_of(member(pod.trainer, "command")), std::back_inserter(command));
  pod.trainer.set("command", command);
}

}  // namespace rankwise::job
