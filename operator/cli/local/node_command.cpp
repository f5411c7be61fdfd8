#include "cli/local/node_command.h"

#include <algorithm>
#include <filesystem>

#include "base/strformat.h"
#include "base/system.h"
#include "cli/terminal.h"
#include "job/manifest.h"
#include "job/render.h"
#include "protocol/agent_command.h"
#include "protocol/variables.h"

namespace rankwise::cli {
namespace {

using Warnings = std::set<std::string>;

constexpr int kMaxLocalRanks = 256;

/// The value of a downward API path such as metadata.labels['team'].
std::string pod_field(const Json& pod, const std::string& path) {
  if (path.starts_with("status.") && path.find("IP") != path.npos) return "127.0.0.1";
  if (path == "spec.nodeName") return "localhost";
  const Json* value = &pod;
  const auto bracket = path.find("['");
  for (const std::string& key : split(path.substr(0, bracket), '.')) value = &member(*value, key);
  if (bracket != path.npos)
    value = &member(*value, path.substr(bracket + 2, path.size() - bracket - 4));
  return value->is_string() ? value->as<std::string>() : "";
}

Environment container_variables(const Json& pod, const Json& container, const Machine& machine,
                                Warnings& warnings) {
  Environment variables;
  for (const Json& variable : items_at(container, "env")) {
    const std::string name = text_at(variable, "name");
    const Json& source = member(variable, "valueFrom");
    if (name == protocol::kMasterAddr ||
        name == std::string(protocol::kTorchrunPrefix) + protocol::kMasterAddr) {
      variables[name] = "127.0.0.1";
    } else if (name == protocol::kToken) {
      variables[name] = machine.secret;
    } else if (source.is_null()) {
      variables[name] = expand_references(text_at(variable, "value"), variables);
    } else if (source.contains("fieldRef")) {
      variables[name] = pod_field(pod, text_at(source, "fieldRef", "fieldPath"));
    } else if (machine.environment.contains(name)) {
      variables[name] = machine.environment.at(name);
    } else {
      warnings.insert(strformat(
          "{} comes from the cluster and is left unset; export it to give it a value", name));
    }
  }
  variables[protocol::kAgentPort] =
      std::to_string(protocol::default_agent_port(machine.master_port));
  return variables;
}

/// A shell within another job has that job's identity.
Environment inheritable(Environment environment) {
  std::erase_if(environment, [](const auto& variable) {
    const std::string& name = variable.first;
    return name.starts_with(protocol::kTorchrunPrefix) || name == protocol::kRank ||
           name == protocol::kLocalRank || name == protocol::kSeed || name == protocol::kStorePort;
  });
  return environment;
}

std::string gpus_of_node(const job::Spec& spec, int node_rank, const Machine& machine,
                         Warnings& warnings) {
  const auto count = static_cast<std::ptrdiff_t>(spec.gpus_per_node);
  if (count * spec.nodes > std::ssize(machine.gpus)) {
    warnings.insert(
        strformat("the job asks for {} GPUs and this machine has {}, so it runs with none; --nodes "
                  "and --gpus shrink it",
                  count * spec.nodes, machine.gpus.size()));
    return "";
  }
  return join(
      {machine.gpus.begin() + count * node_rank, machine.gpus.begin() + count * (node_rank + 1)},
      ",");
}

void warn_of_omissions(const Json& pod, const Json& trainer, Warnings& warnings) {
  for (const char* kind : {"initContainers", "containers"}) {
    for (const Json& container : items_at(pod, kind)) {
      if (container != trainer)
        warnings.insert(strformat("the container {} is not run", text_at(container, "name")));
    }
  }
  for (const Json& mount : items_at(trainer, "volumeMounts")) {
    if (const std::string path = text_at(mount, "mountPath"); !path.starts_with("/dev/shm")) {
      warnings.insert(
          strformat("no volume is mounted at {}: the program sees this machine's files", path));
    }
  }
  if (trainer.contains("envFrom"))
    warnings.insert("envFrom is not read; export what the program needs");
}

std::string working_folder(const Json& trainer, Warnings& warnings) {
  std::string folder = text_at(trainer, "workingDir");
  if (std::error_code ignored; folder.empty() || std::filesystem::is_directory(folder, ignored))
    return folder;
  warnings.insert(
      strformat("there is no {} here, so the program runs in the present folder", folder));
  return "";
}

/// Restarts are always in place, since there are no pods to make anew.
protocol::AgentSettings settings_of(const job::Spec& spec, const Json& pod) {
  protocol::AgentSettings settings{.once_per_node = spec.launch != job::Launch::ranks,
                                   .restart_limit = spec.restart.limit,
                                   .fatal_exit_codes = spec.restart.fatal_exit_codes,
                                   .hang_timeout_seconds = spec.restart.hang_timeout_seconds,
                                   .preload = spec.restart.preload};
  settings.non_finite_steps = spec.restart.non_finite_steps;
  settings.grace_period_seconds = job::int_of(member(pod, "terminationGracePeriodSeconds"))
                                      .value_or(settings.grace_period_seconds);
  return settings;
}

}  // namespace

LocalPlan plan_locally(job::Job job, const Machine& machine) {
  const Json pod_spec = member(Json::parse(job.spec.pod_template), "spec");
  const Json& trainer =
      job::find_item(member(pod_spec, "containers"), "name", job.spec.container_name);
  const std::vector<std::string> command = job::command_line(trainer);
  if (items_at(trainer, "command").empty())
    throw ConfigError(
        "the training container needs a command: an image's entry point cannot run here");
  if (const int ranks = job.spec.nodes * job.spec.processes_per_node; ranks > kMaxLocalRanks) {
    throw ConfigError(strformat(
        "{} ranks are more than the {} that run locally; use --nodes or --processes-per-node",
        ranks, kMaxLocalRanks));
  }

  job.uid = random_name();
  if (job.ns.empty()) job.ns = "default";
  job.spec.master_port = machine.master_port;
  job::Status status{.set = job::next_set(job, {})};
  status.set->roster.reset();  // no operator would write the next
  const job::PodBuilder builder(job, status, {});
  const protocol::AgentSettings settings = settings_of(job.spec, pod_spec);
  LocalPlan plan;
  warn_of_omissions(pod_spec, trainer, plan.warnings);
  if (job.spec.code) plan.warnings.insert("the present folder stands in for the workspace");
  if (!job.spec.health_check.empty()) plan.warnings.insert("healthCheck.command is not run");
  if (!job.spec.setup.empty())
    plan.warnings.insert("setup.command is not run, because it would change this machine");
  for (int node_rank = 0; node_rank < job.spec.nodes; ++node_rank) {
    const Json pod = builder.build(node_rank);
    const Json& container =
        job::find_item(member(pod, "spec", "containers"), "name", job.spec.container_name);
    NodeCommand node{protocol::agent_arguments(settings),
                     container_variables(pod, container, machine, plan.warnings),
                     working_folder(trainer, plan.warnings)};
    for (const std::string& word : command)
      node.arguments.push_back(expand_references(word, node.environment));
    node.environment.emplace("CUDA_VISIBLE_DEVICES",
                             gpus_of_node(job.spec, node_rank, machine, plan.warnings));
    node.environment.merge(inheritable(machine.environment));
    plan.nodes.push_back(std::move(node));
  }
  return plan;
}

std::string expand_references(std::string_view text, const Environment& variables) {
  constexpr std::size_t kMaxBytes = std::size_t{128} << 10;  // What exec takes for one string.
  std::string result;
  while (!text.empty()) {
    std::size_t length = text.starts_with("$$") ? 2 : 1;
    std::string_view piece = text.substr(0, 1);
    if (const auto close = text.starts_with("$(") ? text.find(')') : text.npos;
        close != text.npos) {
      const auto found = variables.find(text.substr(2, close - 2));
      length = close + 1;
      piece = found == variables.end() ? text.substr(0, length) : found->second;
    }
    result += piece;
    text.remove_prefix(length);
    if (result.size() > kMaxBytes)
      throw ConfigError("a variable or an argument expands to more than 128 KiB");
  }
  return result;
}

}  // namespace rankwise::cli
