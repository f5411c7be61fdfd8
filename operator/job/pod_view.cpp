#include "job/pod_view.h"

#include <algorithm>
#include <charconv>
#include <iterator>
#include <sstream>

#include "base/strformat.h"
#include "base/text.h"
#include "job/names.h"
#include "protocol/agent_command.h"
#include "protocol/variables.h"

namespace rankwise::job {
namespace {

constexpr std::size_t kLogTailBytes = 2048;
constexpr int kShortestDeadline = 1;

int number_in(const std::string& text) {
  const char* const end = text.data() + text.size();
  int number = -1;
  return std::from_chars(text.data(), end, number).ptr == end ? number : -1;
}

std::shared_ptr<const PodNote> note(std::string reason, std::string_view message) {
  return std::make_shared<const PodNote>(PodNote{std::move(reason), one_line(message)});
}

const Json& condition(const Json& status, std::string_view type) {
  return find_item(member(status, "conditions"), "type", type);
}

std::shared_ptr<const PodNote> container_obstacle(const Json& container) {
  const std::string reason = text_at(container, "state", "waiting", "reason");
  if (reason.empty() || reason == "ContainerCreating" || reason == "PodInitializing") return {};
  const std::string message = text_at(container, "state", "waiting", "message");
  if (reason.find("Image") != std::string::npos) {
    return note(kImagePull, strformat("cannot pull {}: {}", text_at(container, "image"), message));
  }
  return note("ContainerError", strformat("cannot start container {}: {}: {}",
                                          text_at(container, "name"), reason, message));
}

/// An init container that has not finished, or a sidecar that has not come up.
std::shared_ptr<const PodNote> init_obstacle(const Json& container) {
  const std::string name = text_at(container, "name");
  const Json& last = member(container, "lastState", "terminated");
  if (!last.is_null() && !is_true(member(container, "ready"))) {
    return note("ContainerError",
                strformat("waits for its sidecar {}, which keeps exiting, last with code {}", name,
                          int_of(member(last, "exitCode")).value_or(0)));
  }
  const std::string since = text_at(container, "state", "running", "startedAt");
  if (since.empty() || is_true(member(container, "ready"))) return {};
  return note(kInitializing,
              strformat("waits for its init container {}, which has run since {}", name, since));
}

std::shared_ptr<const PodNote> find_obstacle(const Json& spec, const Json& status) {
  if (const Json::List& gates = items_at(spec, "schedulingGates"); !gates.empty()) {
    return note(kGated, text_at(gates.front(), "name"));
  }
  if (const Json& scheduled = condition(status, "PodScheduled");
      text_at(scheduled, "status") == "False" &&
      text_at(scheduled, "reason") != "SchedulingGated") {
    return note(kUnschedulable, "cannot be scheduled: " + text_at(scheduled, "message"));
  }
  for (const Json& container : items_at(status, "initContainerStatuses")) {
    if (auto obstacle = init_obstacle(container)) return obstacle;
    if (auto obstacle = container_obstacle(container)) return obstacle;
  }
  for (const Json& container : items_at(status, "containerStatuses")) {
    if (auto obstacle = container_obstacle(container)) return obstacle;
  }
  return {};
}

/// Without a DisruptionTarget condition, these mean that the pod passed a limit of its own, unless
/// a kubelet under pressure never took it.
bool is_own_fault(const Json& status) {
  const std::string reason = text_at(status, "reason");
  return (reason == "Evicted" || reason == "DeadlineExceeded") &&
         !text_at(status, "message").starts_with("Pod was rejected");
}

/// These are containerd's and the kubelet's words for a container that vanished.
bool was_lost_track_of(const Json& container) {
  const std::string reason = text_at(container, "state", "terminated", "reason");
  return reason == "Unknown" || reason == "ContainerStatusUnknown";
}

std::shared_ptr<const PodNote> find_disruption(const Json& status, const Json& trainer,
                                               bool is_being_deleted) {
  for (const char* type : {"DisruptionTarget", "TerminationTarget"}) {
    const Json& target = condition(status, type);
    if (text_at(target, "status") != "True") continue;
    return note(one_line(text_at(target, "reason")), text_at(target, "message"));
  }
  if (is_own_fault(status)) return {};
  const std::string reason = text_at(status, "reason");
  if (text_at(status, "phase") == "Failed" && !reason.empty()) {
    return note(kRefusedByNode, strformat("{}: {}", reason, text_at(status, "message")));
  }
  const bool vanished =
      was_lost_track_of(trainer) ||
      (text_at(status, "phase") == "Failed" && member(trainer, "state", "terminated").is_null() &&
       std::ranges::any_of(items_at(status, "initContainerStatuses"), was_lost_track_of));
  if (!vanished || is_being_deleted) return {};
  return note(kNodeRestarted, "its containers vanished, as when a machine restarts");
}

PodExit container_exit(const Json& terminated) {
  const std::string message = text_at(terminated, "message");
  PodExit exit{.code = int_of(member(terminated, "exitCode")),
               .reason = one_line(text_at(terminated, "reason")),
               .time = timestamp_of(member(terminated, "finishedAt")),
               .report = protocol::decode_report(message)};
  if (exit.report) return exit;
  const std::string mark = std::string(protocol::kFirstLine) + "\n";
  exit.message =
      harmless_tail(message.substr(message.starts_with(mark) ? mark.size() : 0), kLogTailBytes);
  return exit;
}

std::optional<PodExit> init_failure(const Json& spec, const Json& status) {
  for (const Json& container : items_at(status, "initContainerStatuses")) {
    const Json& terminated = member(container, "state", "terminated");
    const Json& declared =
        find_item(member(spec, "initContainers"), "name", text_at(container, "name"));
    const bool is_sidecar = text_at(declared, "restartPolicy") == "Always";
    if (is_sidecar || int_of(member(terminated, "exitCode")).value_or(0) == 0) continue;
    PodExit exit = container_exit(terminated);
    exit.reason = "InitError";
    exit.report.reset();
    return exit;
  }
  return std::nullopt;
}

std::shared_ptr<const PodExit> find_exit(const Json& spec, const Json& status, const Json& trainer,
                                         bool terminal, bool told_to_stop) {
  const Json& terminated = member(trainer, "state", "terminated");
  std::optional<PodExit> exit = init_failure(spec, status);
  if (!exit && !terminated.is_null()) {
    exit = container_exit(terminated);
    exit->of_trainer = true;
  }
  if (!exit && terminal) exit = PodExit{.reason = "Error"};
  if (!exit) return {};
  if (is_own_fault(status) && !told_to_stop) {
    exit->of_trainer = false;  // it was stopped, so its exit code says nothing
    exit->reason = text_at(status, "reason");
    exit->message = one_line(text_at(status, "message"));
  }
  return std::make_shared<const PodExit>(std::move(*exit));
}

std::shared_ptr<const std::vector<std::string>> avoided_by(const Json& metadata) {
  std::istringstream list(text_at(metadata, "annotations", kAvoidsAnnotation));
  std::vector<std::string> names(std::istream_iterator<std::string>(list), {});
  return names.empty() ? nullptr
                       : std::make_shared<const std::vector<std::string>>(std::move(names));
}

}  // namespace

PodView parse_pod(const Json& pod) {
  const Json& metadata = member(pod, "metadata");
  const Json& spec = member(pod, "spec");
  const Json& status = member(pod, "status");
  const std::string container = text_at(metadata, "annotations", kContainerAnnotation);
  const Json& trainer = find_item(member(status, "containerStatuses"), "name", container);
  const Json& declared = find_item(member(spec, "containers"), "name", container);
  const std::string phase = text_at(status, "phase");
  const std::string set = text_at(metadata, "labels", kSetLabel);

  PodView view{
      .name = text_at(metadata, "name"),
      .uid = text_at(metadata, "uid"),
      .owner = owner_key(pod),
      .node_name = text_at(spec, "nodeName"),
      .ip = text_at(status, "podIP"),
      .set = number_in(set.substr(0, set.find(kAsideSuffix))),
      .node_rank = number_in(text_at(metadata, "labels", kNodeRankLabel)),
      .newcomer = number_in(text_at(metadata, "labels", kMemberLabel)),
      .increment = number_in(text_at(metadata, "labels", kIncrementLabel)),
      .first_attempt = std::max(
          0, number_in(
                 text_at(find_item(member(declared, "env"), "name", protocol::kAttempt), "value"))),
      .deletion_time = timestamp_of(member(metadata, "deletionTimestamp")),
      .ready = is_true(member(trainer, "ready")),
      .terminal = phase == "Succeeded" || phase == "Failed",
      .told_to_stop = int_of(member(spec, "activeDeadlineSeconds")) == kShortestDeadline,
      .knows_master = !text_at(metadata, "annotations", kMasterIpAnnotation).empty(),
      .knows_all_started = !text_at(metadata, "annotations", kAllStartedAnnotation).empty(),
      .has_plain_token =
          !text_at(find_item(member(declared, "env"), "name", protocol::kToken), "value").empty(),
      .has_probe = !member(declared, "livenessProbe").is_null() ||
                   !member(declared, "startupProbe").is_null(),
      .has_start_hook = !member(declared, "lifecycle", "postStart").is_null(),
      // The node controller clears Ready, and only the kubelet would clear the other.
      .node_is_lost = text_at(condition(status, "Ready"), "status") == "False" &&
                      text_at(condition(status, "ContainersReady"), "status") == "True" &&
                      items_at(spec, "readinessGates").empty(),
      .is_acknowledged = phase != "Pending" || !text_at(status, "startTime").empty(),
      .is_spare = !text_at(metadata, "labels", kSpareLabel).empty(),
      .is_stopped_by_queue = text_at(condition(status, "TerminationTarget"), "status") == "True",
      .is_abandoned =
          int_of(member(metadata, "deletionGracePeriodSeconds")) == 0 &&
          std::ranges::count(items_at(metadata, "finalizers"), Json(kKueueFinalizer)) == 0,
      .grace_seconds = int_of(member(spec, "terminationGracePeriodSeconds")).value_or(0)};
  view.disruption = find_disruption(status, trainer, view.deletion_time.has_value());
  if (const Json& scheduled = condition(status, "PodScheduled");
      text_at(scheduled, "status") == "True") {
    view.scheduled_time = timestamp_of(member(scheduled, "lastTransitionTime"));
  }
  view.has_running_sidecar =
      std::ranges::any_of(items_at(status, "containerStatuses"), [&](const Json& other) {
        return &other != &trainer && member(other, "state", "terminated").is_null();
      });
  view.exit = find_exit(spec, status, trainer, view.terminal, view.told_to_stop);
  view.started = !member(trainer, "state", "running").is_null() ||
                 (view.exit && view.exit->of_trainer && !view.disruption);
  if (!view.started && !view.exit) view.obstacle = find_obstacle(spec, status);
  if (view.node_name.empty()) view.avoided_machines = avoided_by(metadata);
  return view;
}

std::string owner_key(const Json& object) {
  const Json& metadata = member(object, "metadata");
  for (const Json& owner : items_at(metadata, "ownerReferences")) {
    if (is_true(member(owner, "controller"))) {
      return owner_key(text_at(metadata, "namespace"), text_at(owner, "uid"));
    }
  }
  return {};
}

std::string owner_key(const std::string& ns, const std::string& uid) { return ns + "/" + uid; }

Json stop_pod_patch(const PodView& pod) {
  return {{"metadata", {{"uid", pod.uid}}},
          {"spec", {{"activeDeadlineSeconds", kShortestDeadline}}}};
}

Json place_patch(const PodView& pod, std::optional<int> node_rank) {
  const Json labels{{kNodeRankLabel, node_rank ? Json(std::to_string(*node_rank)) : Json()},
                    {kSpareLabel, node_rank ? Json() : Json("true")},
                    {kMemberLabel, std::to_string(static_cast<int>(pod.member()))},
                    {kSetLabel, std::to_string(pod.set) + (node_rank ? "" : kAsideSuffix)}};
  return {{"metadata", {{"uid", pod.uid}, {"labels", labels}}}};
}

Json annotation_patch(const PodView& pod, const char* key, const std::string& value) {
  return {{"metadata", {{"uid", pod.uid}, {"annotations", {{key, value}}}}}};
}

}  // namespace rankwise::job
