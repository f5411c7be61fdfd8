#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/environment.h"
#include "job/training_job.h"

namespace rankwise::cli {

/// What stands in for one pod.
struct NodeCommand {
  /// The arguments of the `rankwise` program.
  std::vector<std::string> arguments;
  Environment environment;
  /// Empty means the present one.
  std::string folder;
};

/// What this machine offers a job in place of a cluster.
struct Machine {
  Environment environment;
  /// The two ports below it and the one above are free too.
  int master_port = 0;
  /// As CUDA_VISIBLE_DEVICES names them.
  std::vector<std::string> gpus;
  /// The job's token.
  std::string secret;
};

struct LocalPlan {
  std::vector<NodeCommand> nodes;
  /// What differs from a cluster in a way that the program may notice.
  std::set<std::string> warnings;
};

/// Turns the pods that the operator would create into commands. Throws ConfigError.
LocalPlan plan_locally(job::Job job, const Machine& machine);

/// Replaces `$(NAME)` and `$$` as the kubelet does; unknown names stay as they are.
std::string expand_references(std::string_view text, const Environment& variables);

}  // namespace rankwise::cli
