#include "parallel/options.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/gpus.h"
#include "base/strformat.h"
#include "protocol/variables.h"

namespace rankwise::parallel {
namespace {

using namespace protocol;

void check_backend(const ParallelOptions& options, Environment environment) {
  for (const auto& [name, value] : options.env) environment[name] = value;
  const std::string& backend = *options.backend;
  const bool gpu = !visible_gpus(environment).empty();
  if (backend == "auto" || backend == "gloo" || (backend == "nccl" && gpu)) return;
  const std::string problem = backend == "nccl" ? "the backend nccl needs a visible NVIDIA GPU"
                                                : strformat("unknown backend \"{:.80}\"", backend);
  throw ConfigError(strformat("{}; available_backends() has gloo{}", problem, gpu ? ", nccl" : ""));
}

void refuse_spawn_options(const ParallelOptions& options, std::string_view needed) {
  // A launcher's variables are what "env://" means.
  const bool joins_by_env = options.backend && options.init_method == "env://";
  const auto given = std::to_array<std::pair<std::string_view, bool>>({
      {"nproc_per_node", options.nproc_per_node.has_value()},
      {"nnodes", options.nnodes.has_value()},
      {"node_rank", options.node_rank.has_value()},
      {"master_addr", options.master_addr.has_value()},
      {"master_port", options.master_port.has_value()},
      {"init_method", options.init_method && !joins_by_env},
      {"env", !options.env.empty()},
      {"max_restarts", options.max_restarts.has_value()},
      {"timeout", options.timeout.has_value()},
  });
  for (const auto& [name, is_given] : given) {
    if (is_given)
      throw ConfigError(strformat("{} is for spawning ranks, which needs {}", name, needed));
  }
}

void check_env(const ParallelOptions& options) {
  static constexpr auto kOurs = std::to_array<std::string_view>(
      {kRank, kLocalRank, kWorldSize, kLocalWorldSize, kGroupRank, kGroupWorldSize, kNodeRank,
       kNumNodes, kProcessesPerNode, kMasterAddr, kMasterPort, kRunId, kLaunchId, kAttempt,
       kBackend});
  for (const auto& [name, value] : options.env) {
    if (std::ranges::count(kOurs, name) > 0) {
      throw ConfigError(strformat("env cannot set {}, which Parallel sets for each rank", name));
    }
  }
}

/// Each of a launcher's ranks would otherwise start a whole job of its own.
void refuse_second_launcher(const Plan& plan, const Environment& environment) {
  const auto size = environment.find(kWorldSize);
  if (!environment.contains(kRank) || size == environment.end()) return;
  if (size->second == "1" || size->second == std::to_string(plan.launch.nnodes)) return;
  throw ConfigError(
      strformat("a launcher already started this process as one of {:.20} ranks; leave "
                "out nproc_per_node to join them, or start it once per node (in a "
                "TrainingJob, launch: Node)",
                size->second));
}

}  // namespace

void check_options(const ParallelOptions& options, const Environment& environment) {
  if (!options.backend) return refuse_spawn_options(options, "a backend");
  check_backend(options, environment);
  if (!options.nproc_per_node) return refuse_spawn_options(options, "nproc_per_node");
  check_env(options);
  refuse_second_launcher(make_plan(options, environment), environment);
}

}  // namespace rankwise::parallel

std::vector<std::string> rankwise::available_backends() {
  if (!visible_gpus(current_environment()).empty()) return {"gloo", "nccl"};
  return {"gloo"};
}
