#pragma once

#include <string>
#include <string_view>

#include "parallel/launcher_process.h"
#include "parallel/mailbox.h"
#include "rankwise/parallel.h"

/// What `Parallel` does in either language. A task is bytes that only that language understands.
namespace rankwise::parallel {

/// Without `nproc_per_node`: makes this process ready to run the function itself.
void join_ranks(const ParallelOptions& options);

/// With it: runs `program` as each of this node's ranks. Throws as Parallel::run does.
void spawn_ranks(const ParallelOptions& options, const Program& program, std::string_view task);

/// A process in kRankRole.
class SpawnedRank {
 public:
  SpawnedRank();

  /// Makes this process ready to run the function, and returns the task.
  std::string start() const;
  /// Leaves `error` for the caller. The process should then end at once, so that it is seen to fail
  /// before the ranks that fail for want of it.
  void post_error(std::string_view error) const;

 private:
  Config assignment_;
  Mailbox mailbox_;
  int slot_;
  int attempt_;
};

}  // namespace rankwise::parallel
