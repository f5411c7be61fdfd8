#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "checkpoint/save/save.h"
#include "checkpoint/snapshot/snapshots.h"
#include "checkpoint/source.h"
#include "checkpoint/state/state_reader.h"
#include "rankwise/process_state.h"

namespace rankwise::checkpoint {

/// A checkpoint or a snapshot that is being restored.
struct Resumption {
  /// Empty for a snapshot.
  std::optional<Source> source;
  Checkpoint checkpoint;
  StateReader state;
  /// It was asked for by its step.
  bool was_named = false;
  Clock::time_point began;
};

/// The ranks' side of Checkpoints, for C++ and Python alike: who does what, and in which order.
class Run {
 public:
  /// Collective.
  Run(const std::optional<std::string>& directory, const CheckpointOptions& options);
  ~Run();

  std::int64_t number() const { return number_; }
  std::optional<Checkpoint> latest();

  /// Throws ConfigError if the name is taken.
  void track(const std::string& name, std::optional<bool> replicated);

  /// Null if there is nothing to resume from. Otherwise restore from it, and then finish.
  std::unique_ptr<Resumption> begin_resume(std::optional<std::int64_t> step);
  void finish_resume(Resumption& resumption);

  /// Collective: the folder to fill. `finish_save` or `fail_save` must follow. `is_failing` says
  /// that the caller is handling an exception.
  Path begin_save(std::int64_t step, bool pin, bool is_failing);
  void commit_after(std::shared_future<void> write);
  Checkpoint finish_save(RankState state);
  void fail_save(std::string_view error);

  /// Collective: whether one is to be taken. If so, `finish_snapshot` or `fail_snapshot` must
  /// follow.
  bool begin_snapshot(std::int64_t step, bool force, bool is_failing);
  void finish_snapshot(std::int64_t step, RankState state);
  void fail_snapshot(std::int64_t step, std::string_view error) { snapshots_->fail(step, error); }
  /// Until the steady tensors of the last snapshot may change.
  void await_copies() { snapshots_->await_copies(); }

  /// Collective: waits for a save in the background and for the newest snapshot's write, and throws
  /// if either failed.
  void flush();

  /// Lets a save in the background end, if what it waits for on this rank is done within
  /// `patience`, and leaves the directory. No other call may follow.
  void close(Seconds patience);

 private:
  void open_storage(const std::string& directory, const CheckpointOptions& options);
  void find_start(const CheckpointOptions& options);
  std::optional<Source> find_in(const std::shared_ptr<const Storage>& storage,
                                const std::optional<SaveId>& rival, Rollback& rollback);
  void find_own_start(Rollback& rollback);
  void require_resizable(std::unique_ptr<SavedState> state);
  Source find_in_storage(std::optional<std::int64_t> step) const;
  void check_storage_is_shared();
  void check_may_save(std::int64_t step, bool is_failing, bool is_snapshot) const;
  void flush_save();
  void notice_commit();
  void end_save();
  void end_turn_of_save();

  /// Null for a job that has only snapshots.
  std::shared_ptr<Storage> storage_;
  /// On rank 0.
  std::unique_ptr<Directory> directory_;
  std::int64_t number_ = 0;
  TrackedNames tracked_;

  std::unique_ptr<Snapshots> snapshots_;
  /// Set while it is later than `latest_`.
  std::optional<Snapshot> latest_snapshot_;
  std::optional<Source> latest_;
  /// False once it is a save of this run, whose files have not been read back.
  bool latest_is_checked_ = true;
  std::optional<Checkpoint> described_latest_;

  /// The step of the checkpoint that was found or resumed, until the first save after that.
  std::optional<std::int64_t> starting_step_;
  bool has_resumed_ = false;
  /// And not from `start_from`.
  bool resumed_own_ = false;
  Clock::duration time_finding_{};
  /// From the start of a resume until its end, which a failure never reaches.
  bool is_resuming_ = false;
  std::uint64_t losses_at_parent_ = 0;
  std::unique_ptr<Save> save_;
  Clock::time_point save_began_;
  std::optional<std::int64_t> step_of_save_;
  bool has_snapshot_after_save_ = false;
  /// The job is elastic, and this start has yet to show that its state can be resized.
  bool must_prove_resizing_;
  int process_;
};

}  // namespace rankwise::checkpoint
