#pragma once

#include "checkpoint/files.h"

namespace rankwise::checkpoint {

/// Keeps the pods of a replaced set from writing. Run numbers alone do not: an agent that is cut
/// off from the cluster may still restart its ranks, and they would claim the highest run. Outside
/// Kubernetes there are no sets, and it does nothing.
class Fence {
 public:
  /// Reads RANKWISE_SET, and throws ConfigError if that is malformed.
  explicit Fence(const Path& root);

  /// Shuts out the job's earlier sets.
  void raise() const;
  /// Throws Error if a later set has raised its fence.
  void check() const;

 private:
  /// Holds one folder for each set of this job; empty outside Kubernetes.
  Path sets_;
  std::int64_t set_ = 0;
};

}  // namespace rankwise::checkpoint
