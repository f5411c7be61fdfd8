#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

#include "rankwise/config.h"

namespace rankwise::data {

class Cursor;

/// The loaders of this process, so that a checkpoint can hold those that nobody tracks. They have
/// no names: a saved position goes to the loader of the same kind that was built in the same turn.
class LiveLoaders {
 public:
  static LiveLoaders& of_process();

  /// A new loader takes a position that `restore` found no loader for.
  void add(Cursor& cursor);
  void remove(const Cursor& cursor);
  /// The program has read or loaded its state, and so looks after it.
  void note_tracked(const Cursor& cursor);
  /// Some loader has gone past its first batch.
  void note_training();

  /// Call this first, then save or load what is tracked, and then one of the two below.
  void forget_tracked();
  Config save();
  void restore(const Config& saved);

 private:
  struct Entry {
    Cursor* cursor = nullptr;
    bool is_tracked = false;
    /// Such a loader is probably built anew each time that it is needed.
    bool was_built_in_training = false;
  };

  static Config describe(const Entry& entry, bool has_main_loader);
  void hand_position_to(Cursor& cursor);

  std::mutex mutex_;
  std::vector<Entry> entries_;
  Config::List waiting_;
  bool is_training_ = false;
};

}  // namespace rankwise::data
