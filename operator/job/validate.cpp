#include "job/validate.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/strformat.h"
#include "job/manifest.h"
#include "job/names.h"

namespace rankwise::job {
namespace {

using Problems = std::vector<Problem>;

constexpr std::array<std::string_view, 24> kReservedVariables{"MASTER_ADDR",
                                                              "NODE_RANK",
                                                              "NNODES",
                                                              "NPROC_PER_NODE",
                                                              "PET_MASTER_ADDR",
                                                              "PET_MASTER_PORT",
                                                              "PET_NODE_RANK",
                                                              "PET_NNODES",
                                                              "PET_NPROC_PER_NODE",
                                                              "WORLD_SIZE",
                                                              "RANK",
                                                              "LOCAL_RANK",
                                                              "LOCAL_WORLD_SIZE",
                                                              "GROUP_RANK",
                                                              "GROUP_WORLD_SIZE",
                                                              "RANKWISE_SEED",
                                                              "RANKWISE_TOPOLOGY",
                                                              "RANKWISE_BACKEND",
                                                              "RANKWISE_ATTEMPT",
                                                              "RANKWISE_SET",
                                                              "RANKWISE_TOKEN",
                                                              "RANKWISE_MEMBER",
                                                              "RANKWISE_MEMBER_PORT",
                                                              "RANKWISE_TERM"};

void check_name(const Json& metadata, Problems& problems) {
  std::string name = text_at(metadata, "name");
  if (name.empty() && !text_at(metadata, "generateName").empty()) {
    name = text_at(metadata, "generateName") + "xxxxx";
  }
  if (name.size() > 57) {
    problems.push_back(
        {"metadata.name",
         "may have at most 57 characters, because host names add the node rank to it"});
  }
  if (name.empty() || name.front() < 'a' || name.back() == '-' ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos) {
    problems.push_back({"metadata.name",
                        "must start with a letter, end with a letter or digit, and hold only a-z, "
                        "0-9 and '-', because it also names a Service"});
  }
}

void check_variables(const Json& container, Problems& problems) {
  const char* const field = "spec.template.spec.containers";
  for (const Json& variable : items_at(container, "env")) {
    const std::string name = text_at(variable, "name");
    if (std::ranges::find(kReservedVariables, name) != kReservedVariables.end()) {
      problems.push_back(
          {field,
           strformat("the training container may not set {}, because Rankwise sets it", name)});
    } else if (is_port_variable(name) && !port_of(variable)) {
      problems.push_back(
          {field, "MASTER_PORT and RANKWISE_AGENT_PORT need a literal value from 2 to 65534"});
    }
  }
}

void check_pod(const Json& pod, Problems& problems) {
  if (!member(pod, "restartPolicy").is_null() && text_at(pod, "restartPolicy") != "Never") {
    problems.push_back({"spec.template.spec.restartPolicy",
                        "must be Never or unset; spec.restart says what happens after a failure"});
  }
  for (const char* field : {"hostname", "subdomain"}) {
    if (member(pod, field).is_null()) continue;
    problems.push_back(
        {strformat("spec.template.spec.{}", field),
         "must be unset, because ranks find each other by the names that Rankwise gives"});
  }
}

void check_launch(const Json& spec, Problems& problems) {
  const Json& container = training_container(spec);
  const std::string launch = text_at(spec, "launch");
  if (container.is_null() && !member(spec, "containerName").is_null()) {
    problems.push_back({"spec.containerName", "must name one of the template's containers"});
  }
  if ((launch == "Ranks" || launch == "Node") && !container.is_null() &&
      items_at(container, "command").empty()) {
    problems.push_back({"spec.launch",
                        "Ranks and Node need a command on the training container, because the "
                        "agent cannot see an image's entry point"});
  }
  if (launch == "Direct" && !member(spec, "restart", "hangTimeoutSeconds").is_null()) {
    problems.push_back(
        {"spec.restart.hangTimeoutSeconds", "needs the agent, which launch Direct leaves out"});
  }
  if ((launch == "Direct" || launch == "Node") && !items_at(spec, "restart", "preload").empty()) {
    problems.push_back({"spec.restart.preload",
                        "needs launch Ranks, because the agent must start the ranks itself"});
  }
}

bool reads_node_rank_label(const Json& container) {
  return std::ranges::any_of(items_at(container, "env"), [](const Json& variable) {
    return text_at(variable, "valueFrom", "fieldRef", "fieldPath") ==
           strformat("metadata.labels['{}']", kNodeRankLabel);
  });
}

bool names_a_rank(const std::string& text) {
  return std::ranges::any_of(std::array{"RANK)", "RANK}", "$RANK", "$NODE_RANK"},
                             [&](const char* part) { return text.find(part) != text.npos; });
}

/// The kubelet expands a mount's path once, when a spare has no rank.
bool mounts_by_rank(const Json& container) {
  std::vector<std::string> references;
  const auto depends_on_rank = [&](const std::string& text) {
    return text.find("RANK)") != text.npos ||
           std::ranges::any_of(references,
                               [&](const std::string& one) { return text.find(one) != text.npos; });
  };
  for (const Json& variable : items_at(container, "env")) {
    if (depends_on_rank(text_at(variable, "value")))
      references.push_back(strformat("$({})", text_at(variable, "name")));
  }
  return std::ranges::any_of(items_at(container, "volumeMounts"), [&](const Json& mount) {
    return depends_on_rank(text_at(mount, "subPathExpr"));
  });
}

bool names_the_size(const std::string& text) {
  return std::ranges::any_of(std::array{"NNODES", "WORLD_SIZE"},
                             [&](const char* part) { return text.find(part) != text.npos; });
}

/// What a pod cannot do if it starts before it has a node rank.
void check_late_ranks(const Json& spec, Problems& problems) {
  for (const char* field : {"setup", "healthCheck"}) {
    const std::vector<std::string> words = strings_of(member(spec, field, "command"));
    if (std::ranges::any_of(words, names_a_rank)) {
      problems.push_back(
          {strformat("spec.{}", field),
           "cannot use a rank with spares or elastic, because it runs before a pod has one"});
    }
    if (!member(spec, "elastic").is_null() && std::ranges::any_of(words, names_the_size)) {
      problems.push_back({strformat("spec.{}", field),
                          "cannot use the job's size with elastic, because that changes"});
    }
  }
  // The CRD checks neither mounts nor init containers: their lists have no bound, which CEL needs.
  if (mounts_by_rank(training_container(spec))) {
    problems.push_back(
        {"spec.template.spec.containers",
         "cannot use a rank in subPathExpr with spares or elastic, because a pod mounts its "
         "volumes before it has one; mount the folder above it"});
  }
  for (const char* kind : {"containers", "initContainers"}) {
    if (std::ranges::none_of(items_at(spec, "template", "spec", kind), reads_node_rank_label))
      continue;
    problems.push_back(
        {strformat("spec.template.spec.{}", kind),
         "cannot read the node-rank label with spares or elastic, because a pod may start "
         "without it; in the training container, use $(NODE_RANK)"});
  }
}

void check_members(const Json& spec, Problems& problems) {
  if (!member(spec, "workspace").is_null() &&
      !member(training_container(spec), "workingDir").is_null()) {
    problems.push_back(
        {"spec.workspace", "becomes the training container's workingDir, so leave that out"});
  }
  const bool has_agent =
      text_at(spec, "launch") != "Direct" && !items_at(training_container(spec), "command").empty();
  const bool has_spares = int_of(member(spec, "spares")).value_or(0) != 0;
  const bool is_elastic = !member(spec, "elastic").is_null();
  for (const auto& [field, is_set] :
       {std::pair{"spec.setup", !member(spec, "setup").is_null()},
        {"spec.workspace", !member(spec, "workspace").is_null()},
        {"spec.healthCheck", !member(spec, "healthCheck").is_null()},
        {"spec.restart.nonFiniteSteps", !member(spec, "restart", "nonFiniteSteps").is_null()},
        {"spec.spares", has_spares},
        {"spec.elastic", is_elastic}}) {
    if (!is_set || has_agent) continue;
    problems.push_back({field,
                        "needs the agent, which needs a command on the training container and a "
                        "launch other than Direct"});
  }
  for (const auto& [field, is_set] :
       {std::pair{"spec.spares", has_spares}, {"spec.elastic", is_elastic}}) {
    if (is_set && text_at(spec, "restart", "mode") == "Recreate")
      problems.push_back(
          {field, "needs restart.mode InPlace, because Recreate replaces every pod"});
  }
  if (has_spares || is_elastic) check_late_ranks(spec, problems);
}

/// Empty if it comes from a quantity of the template, which CEL cannot read.
std::optional<int> plain_processes_per_node(const Json& spec) {
  const std::optional<int> processes = int_of(member(spec, "processesPerNode"));
  const std::optional<int> gpus = int_of(member(spec, "gpusPerNode"));
  if (!processes && !gpus && !gpu_limit(spec).is_null()) return std::nullopt;
  return processes.value_or(std::max(gpus.value_or(0), 1));
}

void check_sizes(const Json& spec, Problems& problems) {
  if (member(spec, "elastic").is_null()) return;
  const int nodes = int_of(member(spec, "nodes")).value_or(1);
  const std::optional<int> processes = plain_processes_per_node(spec);
  if (nodes > protocol::kMaxElasticNodes)
    problems.push_back(
        {"spec.nodes", strformat("may be at most {} with elastic", protocol::kMaxElasticNodes)});
  if (int_of(member(spec, "elastic", "minNodes")) > nodes)
    problems.push_back({"spec.elastic.minNodes", "must not be above nodes"});
  if (!member(spec, "elastic", "sizes").is_null() &&
      allowed_sizes(spec, processes ? *processes : replica_size(spec)).empty())
    problems.push_back({"spec.elastic.sizes", kNoSizeFits});
}

void check_parallelism(const Json& spec, Problems& problems) {
  const std::vector<std::string> order = axis_order(spec);
  if (std::set(order.begin(), order.end()).size() != order.size()) {
    problems.push_back({"spec.parallelism.order", "must name each axis once"});
  }
  const std::optional<int> processes = plain_processes_per_node(spec);
  const std::int64_t nodes = int_of(member(spec, "nodes")).value_or(1);
  if (processes && nodes * *processes % replica_size(spec) != 0) {
    problems.push_back(
        {"spec.parallelism",
         "tensor x pipeline x context x sharding must divide nodes x processesPerNode"});
  }
}

void check_scheduling(const Json& scheduling, Problems& problems) {
  if (!member(scheduling, "queue").is_null() && text_at(scheduling, "gang") != "Volcano") {
    problems.push_back(
        {"spec.scheduling.queue",
         "needs gang Volcano; for Kueue, label the job with kueue.x-k8s.io/queue-name"});
  }
}

}  // namespace

std::vector<Problem> validate(const Json& job) {
  const Json& spec = member(job, "spec");
  Problems problems;
  check_name(member(job, "metadata"), problems);
  check_launch(spec, problems);
  check_variables(training_container(spec), problems);
  check_pod(member(spec, "template", "spec"), problems);
  check_members(spec, problems);
  check_sizes(spec, problems);
  check_parallelism(spec, problems);
  check_scheduling(member(spec, "scheduling"), problems);
  return problems;
}

}  // namespace rankwise::job
