#include "job/training_job.h"

#include <algorithm>
#include <charconv>

#include "base/strformat.h"
#include "job/manifest.h"
#include "job/names.h"
#include "protocol/variables.h"

namespace rankwise::job {
namespace {

constexpr int kMaxGpusPerNode = 1024;

StringMap kueue_entries(const Json& metadata) {
  StringMap entries = string_map_of(metadata);
  std::erase_if(entries, [](const auto& entry) { return !entry.first.starts_with(kKueuePrefix); });
  return entries;
}

std::optional<std::chrono::seconds> seconds_of(const Json& value) {
  const std::optional<int> seconds = int_of(value);
  return seconds ? std::optional(std::chrono::seconds(*seconds)) : std::nullopt;
}

RestartPolicy parse_restart(const Json& restart) {
  RestartPolicy policy{.in_place = text_at(restart, "mode") != "Recreate",
                       .hang_timeout_seconds = int_of(member(restart, "hangTimeoutSeconds")),
                       .non_finite_steps = int_of(member(restart, "nonFiniteSteps")),
                       .preload = strings_of(member(restart, "preload"))};
  policy.limit = int_of(member(restart, "limit")).value_or(policy.limit);
  policy.silence = seconds_of(member(restart, "silenceSeconds")).value_or(policy.silence);
  policy.replace_timeout =
      seconds_of(member(restart, "replaceTimeoutSeconds")).value_or(policy.replace_timeout);
  for (const Json& code : items_at(restart, "fatalExitCodes")) {
    policy.fatal_exit_codes.push_back(int_of(code).value_or(0));
  }
  return policy;
}

void resolve_processes(const Json& spec, Job& job) {
  std::optional<int> gpus = int_of(member(spec, "gpusPerNode"));
  if (const Json& limit = gpu_limit(spec); !gpus && !limit.is_null()) {
    const std::string text = limit.is_string() ? limit.as<std::string>() : limit.dump();
    const char* const end = text.data() + text.size();
    gpus = -1;
    if (std::from_chars(text.data(), end, *gpus).ptr != end || *gpus < 0 ||
        *gpus > kMaxGpusPerNode) {
      job.problems.push_back(
          {"spec.template.spec.containers",
           strformat("the limit of {} must be a whole number up to {}, not {:.40}",
                     job.spec.gpu_resource, kMaxGpusPerNode, text)});
      gpus = 0;
    }
  }
  if (!gpus && member(spec, "processesPerNode").is_null() &&
      !items_at(training_container(spec), "resources", "claims").empty()) {
    job.problems.push_back({"spec.processesPerNode",
                            "must be set, because the training container takes its devices from a "
                            "resource claim, whose GPUs Rankwise cannot count"});
  }
  job.spec.gpus_per_node = gpus.value_or(0);
  job.spec.processes_per_node =
      int_of(member(spec, "processesPerNode")).value_or(std::max(job.spec.gpus_per_node, 1));
}

void resolve_topology(const Json& spec, Job& job) {
  const std::int64_t ranks = std::int64_t{job.spec.nodes} * job.spec.processes_per_node;
  const std::int64_t replica = replica_size(spec);
  if (ranks % replica != 0 && job.problems.empty()) {
    job.problems.push_back(
        {"spec.parallelism",
         strformat(
             "tensor x pipeline x context x sharding is {}, which does not divide the {} ranks",
             replica, ranks)});
  }
  for (const std::string& axis : axis_order(spec)) {
    const std::string size =
        std::to_string(axis == "data" ? ranks / replica : axis_size(spec, axis));
    job.spec.topology +=
        strformat("{}{}={}", job.spec.topology.empty() ? "" : ",", axis,
                  axis == "data" && job.spec.elastic ? protocol::kUnknownDataSize : size);
  }
}

void resolve_sizes(const Json& spec, Job& job) {
  if (member(spec, "elastic").is_null()) return;
  Elasticity& elastic = job.spec.elastic.emplace();
  elastic.sizes = allowed_sizes(spec, job.spec.processes_per_node);
  elastic.wait = seconds_of(member(spec, "elastic", "waitSeconds")).value_or(elastic.wait);
  if (!elastic.sizes.empty()) {
    job.spec.nodes = elastic.sizes.back();
  } else if (job.problems.empty()) {
    job.problems.push_back({"spec.elastic.sizes", kNoSizeFits});
  }
}

void resolve_automatic_launch(const Json& container, Job& job) {
  const std::vector<std::string> line = command_line(container);
  const bool has_command = !strings_of(member(container, "command")).empty();
  const std::optional<Launch> detected = has_command ? detect_launch(line) : std::nullopt;
  Spec& spec = job.spec;
  spec.launch = detected.value_or(has_command ? Launch::ranks : Launch::direct);

  if (!detected && spec.processes_per_node > 1) {
    job.problems.push_back(
        {"spec.launch",
         strformat("must be set, because a pod has {} processes and {} may or may not start them "
                   "itself. Ranks runs the command once for each rank, Node once in each pod, and "
                   "Direct without the agent",
                   spec.processes_per_node,
                   has_command ? strformat("\"{:.80}\"", line[0]) : "the image's entry point")});
  } else if (spec.launch != Launch::ranks && !spec.restart.preload.empty()) {
    job.problems.push_back(
        {"spec.restart.preload",
         strformat("needs launch Ranks, and Auto chose {}", name_of(spec.launch))});
  } else if (!spec.has_agent() && spec.restart.hang_timeout_seconds) {
    job.problems.push_back({"spec.restart.hangTimeoutSeconds",
                            "needs the agent, which needs a command on the training container"});
  }
}

void refuse_separate_trainings(const Json& container, Job& job) {
  if (job.spec.nodes == 1 && !job.spec.elastic) return;
  std::string reason;
  for (const LauncherCall& call : find_launchers(command_line(container))) {
    reason = call.why_alone(job.spec.processes_per_node);
    if (reason.empty()) return;
  }
  if (reason.empty()) return;
  job.problems.push_back(
      {"spec.template.spec.containers", "each pod would train by itself, because " + reason});
}

void refuse_other_node_count(const Json& container, Job& job) {
  for (const LauncherCall& call : find_launchers(command_line(container))) {
    const LauncherFlag* flag = call.find("nnodes");
    const bool is_number = flag != nullptr && !flag->value.empty() &&
                           flag->value.find_first_not_of("0123456789") == std::string::npos;
    if (!is_number || call.is_local()) continue;
    if (flag->value == std::to_string(job.spec.nodes) && !job.spec.elastic) continue;
    job.problems.push_back(
        {"spec.nodes",
         strformat("is {}{}, but the command waits for --nnodes {:.20}; leave that flag out",
                   job.spec.elastic ? "elastic, up to " : "", job.spec.nodes, flag->value)});
  }
}

void resolve_agent_settings(const Json& container, Spec& spec) {
  const auto port = [&](const char* name) {
    return port_of(find_item(member(container, "env"), "name", name));
  };
  spec.master_port = port(protocol::kMasterPort).value_or(protocol::kDefaultMasterPort);
  spec.agent_port =
      port(protocol::kAgentPort).value_or(protocol::default_agent_port(spec.master_port));
  const std::string timeout =
      text_at(find_item(member(container, "env"), "name", protocol::kPeerTimeout), "value");
  int seconds = protocol::kDefaultPeerTimeoutSeconds;
  std::from_chars(timeout.data(), timeout.data() + timeout.size(), seconds);
  spec.peer_timeout = std::chrono::seconds(seconds);
}

/// FNV-1a of resolved values, so that a new default in the CRD restarts no job. Hashes are stored:
/// what goes in must stay the same from release to release.
std::string hash_of(const Spec& spec, bool has_roster) {
  Json::List inputs{spec.pod_template,
                    spec.elastic ? 0 : spec.nodes,
                    spec.gpus_per_node,
                    spec.gpu_resource,
                    spec.processes_per_node,
                    spec.container_name,
                    name_of(spec.launch),
                    spec.backend,
                    spec.topology,
                    spec.seed.value_or(-1),
                    spec.restart.in_place,
                    spec.restart.fatal_exit_codes,
                    has_roster ? 0 : spec.restart.hang_timeout_seconds.value_or(0),
                    spec.restart.preload,
                    spec.gang,
                    spec.volcano_queue};
  if (!spec.setup.empty()) inputs.emplace_back(spec.setup);
  if (!spec.health_check.empty())
    inputs.emplace_back(Json::List{spec.health_check, spec.health_check_seconds});
  if (spec.restart.non_finite_steps) inputs.emplace_back(*spec.restart.non_finite_steps);
  if (spec.code)
    inputs.emplace_back(has_roster ? "code"
                                   : strformat("{} {}", spec.code->version, spec.code->revision));
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : Json(inputs).dump()) hash = (hash ^ byte) * 0x100000001b3;
  return strformat("{:016x}", hash);
}

void set_hashes(Spec& spec) {
  spec.hash = hash_of(spec, true);
  const bool differs = spec.code || spec.restart.hang_timeout_seconds;
  spec.hash_without_roster = differs ? hash_of(spec, false) : spec.hash;
}

void resolve_code(const Json& workspace, Spec& spec) {
  if (workspace.is_null()) return;
  spec.code = {
      text_at(workspace, "version"),
      std::clamp(int_of(member(workspace, "parts")).value_or(1), 1, protocol::kMaxCodeParts),
      int_of(member(workspace, "revision")).value_or(0)};
  spec.push_wait = seconds_of(member(workspace, "waitSeconds")).value_or(spec.push_wait);
}

/// A newer operator may read a command differently, which is no reason to restart the job.
void keep_launch_of_running_set(Job& job) {
  const std::optional<Launch> launch = parse_launch(job.status.launch);
  const std::optional<SetRecord>& set = job.status.set;
  if (!launch || !set || !set->is_active() || set->spec_hash == job.spec.hash_for(*set)) return;
  Spec before = job.spec;
  before.launch = *launch;
  set_hashes(before);
  if (before.hash_for(*set) == set->spec_hash) job.spec = std::move(before);
}

Spec parse_plain_fields(const Json& spec) {
  const std::string backend = text_at(spec, "backend");
  return {.pod_template = member(spec, "template").dump(),
          .nodes = int_of(member(spec, "nodes")).value_or(1),
          .spares = std::clamp(int_of(member(spec, "spares")).value_or(0), 0, protocol::kMaxSpares),
          .gpu_resource = gpu_resource(spec),
          .container_name = text_at(training_container(spec), "name"),
          .host_network = is_true(member(spec, "template", "spec", "hostNetwork")),
          .setup = strings_of(member(spec, "setup", "command")),
          .health_check = strings_of(member(spec, "healthCheck", "command")),
          .health_check_seconds = int_of(member(spec, "healthCheck", "timeoutSeconds"))
                                      .value_or(Spec().health_check_seconds),
          .backend = backend == "NCCL" ? "nccl" : (backend == "Gloo" ? "gloo" : "auto"),
          .seed = long_of(member(spec, "seed")),
          .restart = parse_restart(member(spec, "restart")),
          .gang = text_at(spec, "scheduling", "gang"),
          .volcano_queue = text_at(spec, "scheduling", "queue"),
          .suspend = is_true(member(spec, "suspend")),
          .active_deadline = seconds_of(member(spec, "activeDeadlineSeconds")),
          .ttl_after_finished = seconds_of(member(spec, "ttlSecondsAfterFinished"))};
}

}  // namespace

std::optional<int> Elasticity::largest_size_within(int nodes) const {
  const auto above = std::ranges::upper_bound(sizes, nodes);
  return above == sizes.begin() ? std::nullopt : std::optional(above[-1]);
}

Job parse_job(const Json& object) {
  const Json& metadata = member(object, "metadata");
  const Json& spec = member(object, "spec");
  Job job{.name = text_at(metadata, "name"),
          .ns = text_at(metadata, "namespace"),
          .uid = text_at(metadata, "uid"),
          .resource_version = text_at(metadata, "resourceVersion"),
          .generation = long_of(member(metadata, "generation")).value_or(0),
          .deleting = !member(metadata, "deletionTimestamp").is_null(),
          .kueue_labels = kueue_entries(member(metadata, "labels")),
          .kueue_annotations = kueue_entries(member(metadata, "annotations")),
          .kueue_queue = text_at(metadata, "labels", kKueueQueueLabel),
          .spec = parse_plain_fields(spec),
          .problems = validate(object),
          .status = parse_status(member(object, "status"))};
  if (job.kueue_queue.empty()) {
    job.kueue_queue = text_at(spec, "template", "metadata", "labels", kKueueQueueLabel);
  }

  resolve_processes(spec, job);
  resolve_sizes(spec, job);
  resolve_topology(spec, job);
  resolve_agent_settings(training_container(spec), job.spec);
  const std::optional<Launch> launch = parse_launch(text_at(spec, "launch"));
  if (launch) {
    job.spec.launch = *launch;
  } else {
    resolve_automatic_launch(training_container(spec), job);
  }
  refuse_separate_trainings(training_container(spec), job);
  refuse_other_node_count(training_container(spec), job);
  resolve_code(member(spec, "workspace"), job.spec);
  set_hashes(job.spec);
  if (!launch) keep_launch_of_running_set(job);
  return job;
}

}  // namespace rankwise::job
