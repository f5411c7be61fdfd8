#pragma once

#include <atomic>
#include <future>
#include <optional>
#include <thread>

#include "base/wait.h"
#include "checkpoint/directory/directory.h"
#include "checkpoint/files/scratch_folder.h"
#include "checkpoint/save/meeting.h"
#include "checkpoint/state/tracked_state.h"
#include "state/slow_work.h"

namespace rankwise::checkpoint {

/// One save on one rank, from the moment that it has a place until it counts or has failed.
/// Destroying it gives up a commit that waits in the background.
class Save {
 public:
  /// `directory` is null except on rank 0. `losses_before` is Losses::count at the parent.
  Save(Storage& storage, Directory* directory, SaveId id, bool pin, std::uint64_t losses_before);

  /// Names the save of a step in errors.
  static std::string title(std::int64_t step);
  std::int64_t step() const { return manifest_.self.key.step; }
  /// Where it goes, before `finish`.
  Found place() const { return {manifest_.self.key.folder(), manifest_}; }

  /// The folder for the user to fill. Until `finish` or `fail`, no rank counts as hung.
  Path open_block();
  bool is_in_block() const { return block_.has_value(); }
  void commit_after(std::shared_future<void> write) { writes_.push_back(std::move(write)); }
  /// Makes `finish` throw on the other ranks.
  void fail(std::string_view error);
  /// Collective: stores `state`, and commits. If any rank called `commit_after`, it leaves the
  /// commit to a thread and returns false.
  bool finish(RankState state, const TrackedNames& names);

  /// Waits until `deadline` for the commit, and says whether it has happened or failed.
  bool await_end(Deadline deadline) const;
  /// Once it has ended.
  void throw_if_failed() const { result_.get(); }
  /// Null unless it counts by now.
  const Found* committed() const { return is_committed_ ? &result_.get() : nullptr; }
  bool waits_for_own_writes() const { return waits_for_own_writes_; }

 private:
  bool store_state(RankState& state, const TrackedNames& names);
  void learn_from(const Config& summary);
  void commit(Meeting& meeting);
  Contents seal_user_files();
  void commit_in_background(const std::stop_token& stop);

  Storage& storage_;
  Directory* directory_;
  Manifest manifest_;
  std::uint64_t losses_before_;
  std::set<std::string> sudden_losses_;
  Contents own_files_;

  /// For an object store.
  std::optional<ScratchFolder> scratch_;
  std::optional<SlowWork> block_;
  std::vector<std::shared_future<void>> writes_;
  std::atomic<bool> waits_for_own_writes_ = false;
  std::atomic<bool> is_committed_ = false;
  std::promise<Found> promise_;
  std::shared_future<Found> result_ = promise_.get_future();
  std::jthread background_;
};

}  // namespace rankwise::checkpoint
