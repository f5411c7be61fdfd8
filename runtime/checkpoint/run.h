#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "checkpoint/directory.h"
#include "checkpoint/fence.h"
#include "rankwise/checkpoints.h"
#include "state/slow_work.h"

namespace rankwise::checkpoint {

/// What one rank stores beside the user's files.
struct RankState {
  Config generators;
  Config::Map tracked;
};

struct Resumption {
  Checkpoint checkpoint;
  RankState state;
  /// The job has another shape, so the state is that of rank 0.
  bool resized = false;
};

Checkpoint describe(const Directory& directory, const Found& found);

/// The ranks' side of Checkpoints, for C++ and Python alike: who does what, and in which order.
class Run {
 public:
  /// Collective.
  Run(const Path& directory, std::optional<int> keep);

  std::int64_t number() const { return number_; }
  std::optional<Checkpoint> latest() const;

  /// Throws ConfigError if the name is taken.
  void add_tracked_name(const std::string& name);
  /// This rank's state in the latest checkpoint, with an entry for every tracked name.
  std::optional<Resumption> resume();

  /// Collective: the folder to fill. One of the next two must follow.
  Path begin_save(std::int64_t step);
  Checkpoint finish_save(const RankState& state);
  void fail_save(std::string_view error);

 private:
  std::int64_t prepare(std::int64_t step);
  void commit(const Found& saved, const FileSizes& files);
  std::string phase(std::string_view name) const;

  Directory directory_;
  Fence fence_{directory_.root()};
  std::optional<int> keep_;
  std::int64_t number_ = 0;
  std::optional<Found> latest_;
  std::set<std::string> tracked_names_;
  bool ignores_latest_ = false;

  std::int64_t step_ = 0;
  /// While the user writes.
  std::optional<SlowWork> writing_;
};

}  // namespace rankwise::checkpoint
