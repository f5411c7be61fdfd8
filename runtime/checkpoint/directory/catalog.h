#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/format/manifest.h"

namespace rankwise::checkpoint {

/// The names that are numbers as we write them, highest first.
std::vector<std::int64_t> numbers_among(const std::vector<std::string>& names);

/// Goes through the checkpoints under a root, latest first, and reads no more than it must. A
/// checkpoint that lies elsewhere than its manifest says is a copy: it ranks where it was saved, or
/// last if it was saved in another directory. The root may also be one checkpoint, or one run.
class Catalog {
 public:
  /// With `step`, only the checkpoints of that step.
  Catalog(const Storage& storage, std::string directory_id, std::optional<std::int64_t> step = {});

  /// The next whose manifest can be read. Throws Error if there is none, and all were damaged.
  std::optional<Found> next();
  /// Warns of the one that `next` gave, unless a running job has just pruned it.
  void pass_over(const Found& found, std::string_view damage);
  /// The first that `check` does not throw Damaged for.
  std::optional<Found> first_whole(const std::function<void(const Found&)>& check);

  /// A new run's number must be above this, to rank before all that `next` has given.
  std::int64_t highest_run() const { return highest_run_; }

 private:
  std::optional<Found> next_at_home();
  std::optional<Manifest> open(const std::string& folder, std::optional<Key> place);
  void consider_copy(const std::string& folder);
  void add_copy(Found copy);
  bool ranks_before(const Found& copy, const Found& other) const;
  bool lost_its_manifest(const std::string& folder, Key place) const;
  void note_damage(const std::string& folder, std::string_view damage);

  const Storage& storage_;
  std::string directory_id_;
  std::optional<std::int64_t> wanted_step_;
  /// What is left to visit, lowest first.
  std::vector<std::int64_t> runs_, steps_;
  std::int64_t run_ = 0;
  std::optional<Found> at_home_;
  /// Earliest first.
  std::vector<Found> copies_;
  std::int64_t highest_run_ = -1;
  std::string first_damage_;
};

}  // namespace rankwise::checkpoint
