#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "checkpoint/vault/memory.h"
#include "checkpoint/vault/messages.h"

namespace rankwise::checkpoint::vault {

/// Blocks of shared memory that are filled again and again, because a fresh page costs ten times
/// as much as a copy. Not thread-safe.
class Slots {
 public:
  /// The owner of the slots that take what other pods send. Local ranks own the rest.
  static constexpr int kPeer = -1;

  /// Throws ConfigError unless the slots could grow to this many bytes in all.
  void require_room_for(std::uint64_t total) const;
  /// Of at least that size. A rank that asks again for one snapshot gets the same slot.
  int take(int owner, SnapshotId user, std::uint64_t bytes);
  void release(SnapshotId user);

  const Fd& file(int slot) const { return slots_.at(slot).file; }
  std::shared_ptr<const Mapping> memory(int slot);
  std::uint64_t total_bytes() const;

 private:
  struct Slot {
    int owner = 0;
    Fd file;
    std::uint64_t bytes = 0;
    std::optional<SnapshotId> user;
    std::shared_ptr<const Mapping> memory;
  };

  std::deque<Slot> slots_;
};

}  // namespace rankwise::checkpoint::vault
