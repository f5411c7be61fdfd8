#pragma once

#include <memory>
#include <optional>
#include <string>

#include "checkpoint/directory/catalog.h"
#include "checkpoint/files/download.h"
#include "checkpoint/rollback.h"
#include "rankwise/checkpoints.h"

namespace rankwise::checkpoint {

/// A whole checkpoint, and the storage that it lies in.
struct Source {
  std::shared_ptr<const Storage> storage;
  Found found;

  /// As users see it. From an object store, this downloads files.
  Checkpoint describe(Fetch which) const;
  /// The same with no local folder for an object store.
  Checkpoint describe_in_place() const;
};

/// The latest whole checkpoint, found and checked by this process alone.
std::optional<Checkpoint> find_latest(const std::string& location);
/// The same for one step. Throws ConfigError if there is none.
Source find_step(std::shared_ptr<const Storage> storage, std::int64_t step);
/// Collective: the ranks share the checking. `catalog` is null except on rank 0. Checkpoints that
/// are no later than `snapshot` are neither read nor found.
std::optional<Source> find_latest_together(std::shared_ptr<const Storage> storage, Catalog* catalog,
                                           const std::optional<SaveId>& snapshot,
                                           Rollback& rollback);

}  // namespace rankwise::checkpoint
