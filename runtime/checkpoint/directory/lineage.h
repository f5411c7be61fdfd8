#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "checkpoint/format/manifest.h"

namespace rankwise::checkpoint {

/// The ancestors of a run's next save that may be pruned, and which of them goes when. It does no
/// I/O, and a save costs the same however many there are.
class Lineage {
 public:
  /// `ancestors` are newest first.
  explicit Lineage(const std::vector<SaveId>& ancestors);
  Lineage() = default;

  /// What the next manifest gives as `older`.
  std::optional<SaveId> newest() const;
  /// Keeps this one for good, if it is the newest.
  void spare(const SaveId& save);
  /// The last that was no snapshot, if it has files of the user's. Snapshots do not replace it.
  void note_last_save(std::optional<SaveId> with_files) { with_files_ = std::move(with_files); }
  /// Adds a save that may be pruned later, and returns those that now go. The last one up to
  /// `sound_step` stays, because no report has yet shown that a later one's weights are finite.
  std::vector<SaveId> add(const SaveId& save, int keep,
                          std::optional<std::int64_t> sound_step = {});

  friend void fields(Lineage& lineage, auto& field) {
    field("saves", lineage.saves_)("highest", lineage.highest_)("withFiles", lineage.with_files_);
    field("sparedSteps", lineage.spared_steps_);
  }

 private:
  void push(const SaveId& save);

  /// Oldest first.
  std::deque<SaveId> saves_;
  /// The first to reach the highest step: a second save of that step may hold less.
  std::optional<SaveId> highest_;
  std::optional<SaveId> with_files_;
  std::vector<std::int64_t> spared_steps_;
};

}  // namespace rankwise::checkpoint
