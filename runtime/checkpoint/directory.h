#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/files.h"

namespace rankwise::checkpoint {

/// Later is greater. The run comes first, so ranks that were cut off cannot overtake a newer run.
struct Key {
  std::int64_t run = 0;
  std::int64_t step = 0;

  auto operator<=>(const Key&) const = default;
};

/// A whole checkpoint, and the job that saved it.
struct Found {
  Key key;
  int world_size = 1;
  std::string topology;
};

/// The `<run>/<step>` folders under one root, as a single process sees them. It removes only
/// folders that a save made. Failures throw Error.
class Directory {
 public:
  explicit Directory(const Path& root);

  const Path& root() const { return root_; }
  Path folder(std::int64_t run) const { return root_ / std::to_string(run); }
  Path folder(Key key) const { return folder(key.run) / std::to_string(key.step); }

  /// A number above every run so far, which no other process gets.
  std::int64_t claim_run() const;
  /// Claims the number after `run`, unless a later run has begun.
  bool claim_run_after(std::int64_t run) const;

  /// Passes over a damaged checkpoint with a warning, and throws if there are only such.
  std::optional<Found> latest() const;

  /// Makes an empty folder for a save, first removing what this run's failed saves left.
  void prepare(Key key) const;
  /// Removes what sorts before `newest`, except enough whole checkpoints to make `keep` with it.
  void prune(Key newest, std::optional<int> keep) const;

 private:
  /// Latest first.
  std::vector<Key> keys() const;
  bool is_whole(Key key) const;
  void remove(Key key) const;

  Path root_;
};

}  // namespace rankwise::checkpoint
