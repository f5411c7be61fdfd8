#pragma once

#include <memory>
#include <optional>

#include "checkpoint/directory/directory.h"
#include "checkpoint/rollback.h"
#include "checkpoint/snapshot/capture.h"
#include "checkpoint/snapshot/pacer.h"
#include "checkpoint/snapshot/snapshot_state.h"
#include "rankwise/checkpoints.h"

namespace rankwise::checkpoint {

/// The ranks' side of snapshots: when one is taken, when it counts as whole, and when it is
/// written. A job that takes none starts no vault.
class Snapshots {
 public:
  /// `location` is empty without storage. `directory` is null then, and except on rank 0.
  Snapshots(std::string location, Directory* directory, const CheckpointOptions& options);
  Snapshots(const Snapshots&) = delete;
  Snapshots& operator=(const Snapshots&) = delete;
  ~Snapshots();

  // At the start. The first two are collective.
  std::optional<Snapshot> find(Rollback& rollback);
  void keep_only(const std::optional<Snapshot>& snapshot);
  std::unique_ptr<SavedState> open(const Snapshot& snapshot);
  void note_resumed(std::int64_t step, bool is_from_snapshot);

  /// Collective. If it says yes, `take` or `fail` must follow.
  bool is_due(std::int64_t step, bool force);
  Snapshot take(Key key, RankState state, const TrackedNames& names);
  /// Collective: the last that was taken, with all that a job of another shape needs to know.
  std::unique_ptr<SavedState> open_last();
  void fail(std::int64_t step, std::string_view error);
  /// Until what is tracked may change.
  void await_copies();
  /// Collective: until the newest snapshot is in storage.
  void flush();

  /// On rank 0, around a save. No snapshot is written between the two; `step` is unset if the save
  /// failed.
  void begin_save();
  void end_save(std::optional<std::int64_t> step);

  /// If the last snapshot is lost, the process will not exit with 0.
  void close();

 private:
  void start_session();
  bool is_superseded() const;
  void leave();
  void hand_over_line();
  void tend_storage();
  bool confirm_last(bool waits);
  bool would_replace_a_sound_one() const;

  vault::Session settings_;
  Directory* directory_;
  CheckpointOptions options_;
  std::optional<VaultSession> session_;
  std::optional<Capture> capture_;
  Pacer pacer_;

  vault::SnapshotId last_id_{1, 0};
  std::int64_t last_step_ = 0;
  /// The last one, until every pod's part is known to be at its peer; and the newest that is.
  std::optional<vault::Header> unconfirmed_, whole_;
  Clock::time_point due_at_;
  bool is_stopping_ = false;
  bool has_told_of_loss_ = false;

  // On rank 0.
  vault::Status status_;
  /// The vaults' line is this run's.
  bool shares_line_ = false;
  /// The last snapshot before a save that has not ended.
  std::optional<vault::SnapshotId> before_save_;
  std::string line_before_save_;
};

}  // namespace rankwise::checkpoint
