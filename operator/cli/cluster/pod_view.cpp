#include "cli/cluster/pod_view.h"

#include <algorithm>
#include <cstdlib>

#include "base/strformat.h"
#include "job/json.h"
#include "job/names.h"
#include "protocol/agent_command.h"
#include "protocol/variables.h"

namespace rankwise::cli {
namespace {

struct State {
  std::string name;
  std::string detail;
};

int number_in(const std::string& text) {
  return static_cast<int>(std::strtol(text.c_str(), nullptr, 10));
}

int number_in_label(const Json& pod, const char* label) {
  return number_in(text_at(pod, "metadata", "labels", label));
}

State state_of_container(const Json& state) {
  if (const Json& end = member(state, "terminated"); !end.is_null()) {
    const int code = job::int_of(member(end, "exitCode")).value_or(0);
    return {text_at(end, "reason"), code == 0 ? "" : strformat("exit code {}", code)};
  }
  if (!member(state, "running").is_null()) return {"Running"};
  return {text_at(state, "waiting", "reason"), text_at(state, "waiting", "message")};
}

State state_of_pod(const Json& pod, const Json& trainer) {
  const Json& status = member(pod, "status");
  if (!member(pod, "metadata", "deletionTimestamp").is_null()) return {"Terminating"};
  if (!text_at(status, "reason").empty())
    return {text_at(status, "reason"), text_at(status, "message")};
  const Json& scheduled = job::find_item(member(status, "conditions"), "type", "PodScheduled");
  if (text_at(scheduled, "status") == "False") {
    return {text_at(scheduled, "reason"), text_at(scheduled, "message")};
  }
  State state = state_of_container(trainer);
  if (state.name != "PodInitializing") return state.name.empty() ? State{"Pending"} : state;
  for (const Json& init : items_at(status, "initContainerStatuses")) {
    const State own = state_of_container(member(init, "state"));
    if (own.detail.empty()) continue;
    return {"Init:" + own.name, strformat("{}: {}", text_at(init, "name"), own.detail)};
  }
  return state;
}

}  // namespace

PodView view_of_pod(const Json& pod) {
  const std::string container = text_at(pod, "metadata", "annotations", job::kContainerAnnotation);
  const Json& trainer = member(
      job::find_item(member(pod, "status", "containerStatuses"), "name", container), "state");
  const Json& owner =
      job::find_item(member(pod, "metadata", "ownerReferences"), "kind", job::kKind);
  const Json& spec = job::find_item(member(pod, "spec", "containers"), "name", container);
  const Json::List& command = items_at(spec, "command");
  const State state = state_of_pod(pod, trainer);
  const bool has_ended = !member(trainer, "terminated").is_null();
  return {.name = text_at(pod, "metadata", "name"),
          .uid = text_at(pod, "metadata", "uid"),
          .owner_uid = text_at(owner, "uid"),
          .container = container,
          .set = number_in_label(pod, job::kSetLabel),
          .node_rank = number_in_label(pod, job::kNodeRankLabel),
          .is_spare = !text_at(pod, "metadata", "labels", job::kSpareLabel).empty(),
          .first_attempt = number_in(
              text_at(job::find_item(member(spec, "env"), "name", protocol::kAttempt), "value")),
          .code = text_at(pod, "metadata", "annotations", job::kCodeAnnotation),
          .node_name = text_at(pod, "spec", "nodeName"),
          .state = state.name,
          .detail = state.detail,
          // A container that never ran is also called terminated once its pod is deleted.
          .has_started = !member(trainer, "running").is_null() ||
                         !text_at(trainer, "terminated", "containerID").empty(),
          .has_ended = has_ended,
          .marks_start = std::ranges::count(command, Json(protocol::kMarkStartFlag)) > 0,
          .started_at = job::timestamp_of(
              member(trainer, has_ended ? "terminated" : "running", "startedAt"))};
}

}  // namespace rankwise::cli
