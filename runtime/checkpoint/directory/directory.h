#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "checkpoint/directory/catalog.h"
#include "checkpoint/directory/lineage.h"
#include "checkpoint/directory/ownership.h"

namespace rankwise::checkpoint {

/// A job's directory, as rank 0 and its vault keep it: where each save goes, whether it may count,
/// and what it prunes. Failures throw Error.
class Directory {
 public:
  /// Throws if it is another job's.
  Directory(Storage& storage, std::optional<int> keep);
  /// For a vault, which writes in the name of that rank.
  Directory(Storage& storage, std::optional<int> keep, Claimant claimant);

  const Claimant& claimant() const { return ownership_.claimant(); }
  /// The run, and the saves from which the next descends. The rank and its vault take turns at
  /// saving, and hand this to each other. Neither call touches storage.
  std::string line() const;
  void follow(const std::string& line);

  std::string id() const { return ownership_.directory_id(); }
  std::int64_t run() const { return run_; }
  /// Numbers this run so that it ranks before all that `catalog` has given.
  void begin_run_after(const Catalog& catalog);
  void begin_run_at(std::int64_t run) { run_ = std::max(run_, run); }

  /// Makes `parent`, which lies in this directory, that of the next save.
  void resume_from(const Found& parent, bool is_spared);

  /// Returns the empty place of a save, after removing what failed saves left.
  Key prepare(std::int64_t step);
  /// Completes `manifest`, makes the save count, and prunes. `sudden` names the losses that have
  /// not been finite at any report since the parent.
  void commit(Manifest& manifest, const std::set<std::string>& sudden);

 private:
  void hold_run_from(std::int64_t run);
  std::int64_t free_run_from(std::int64_t run) const;
  void check_against_parent(const Manifest& manifest) const;
  Lineage& lineage();
  void prune_ancestors(const Manifest& manifest);

  Storage& storage_;
  std::optional<int> keep_;
  Ownership ownership_;
  std::int64_t run_ = 0;
  /// Of the last save that may have come to count.
  std::optional<Key> last_key_;

  std::optional<Found> parent_;
  bool parent_is_resumed_ = false;
  bool parent_is_spared_ = false;
  /// Read from the manifests at the first save after a resume.
  std::optional<Lineage> lineage_;
};

}  // namespace rankwise::checkpoint
