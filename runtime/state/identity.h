#pragma once

#include <optional>
#include <string>

#include "base/environment.h"

namespace rankwise {

/// What a launcher told this process.
struct Identity {
  /// "none", "torchrun" (ours too), "openmpi", "pmi" or "slurm".
  std::string launcher = "none";
  int rank = 0;
  int world_size = 1;
  int local_rank = 0;
  int local_world_size = 1;
  int node_rank = 0;
  int num_nodes = 1;

  /// Either may be missing in a job of one node.
  std::string master_addr;
  std::optional<int> master_port;
  /// Tells apart launches that share a machine.
  std::string launch_id;

  bool operator==(const Identity&) const = default;
};

/// Reads the variables of the first launcher that gave a rank, and no other launcher's. Throws a
/// ConfigError that names them if they are partial or contradictory.
Identity read_identity(const Environment& environment);

}  // namespace rankwise
