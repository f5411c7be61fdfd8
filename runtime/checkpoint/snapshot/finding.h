#pragma once

#include <optional>

#include "checkpoint/rollback.h"
#include "checkpoint/snapshot/snapshot_state.h"

/// What a new start of the ranks does with the snapshots that the vaults hold. All are collective.
namespace rankwise::checkpoint {

struct Holdings {
  /// The newest that is whole and matches its checksums.
  std::optional<Snapshot> newest;
  /// Above every one that the vaults have seen.
  std::int64_t next_generation = 1;
  /// On rank 0.
  vault::Stored stored;
};
Holdings find_holdings(VaultSession& session, Rollback& rollback);

/// One that this session has just made whole, as a job of another shape would find it.
Snapshot describe_for_resizing(VaultSession& session, vault::SnapshotId id);

/// The job's own code has failed in two attempts that resumed from it.
bool has_failed_twice(const Snapshot& snapshot);

/// Drops all others. A pod of several ranks that lacks its part gets it now, once for all of them.
void keep_only(VaultSession& session, const std::optional<Snapshot>& snapshot);

}  // namespace rankwise::checkpoint
