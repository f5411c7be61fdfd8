#include "checkpoint/vault/slots.h"

#include <algorithm>

#include "base/descriptors.h"
#include "base/strformat.h"

namespace rankwise::checkpoint::vault {
namespace {

/// For page tables, sockets and the buffers of a write.
std::uint64_t margin_for(std::uint64_t bytes) { return bytes / 64 + (std::uint64_t{32} << 20); }

}  // namespace

void Slots::require_room_for(std::uint64_t total) const {
  const std::uint64_t held = total_bytes();
  if (total <= held) return;
  const Room room = memory_room();
  if (total - held + margin_for(total) <= room.free) return;
  throw ConfigError(strformat(
      "snapshots need {} MiB of this node's memory, and only {} MiB of its {} MiB are free for "
      "them. "
      "Raise the container's memory limit, or hold no copy for another node with peer_copy=False",
      (total + margin_for(total)) >> 20, (room.free + held) >> 20, room.limit >> 20));
}

int Slots::take(int owner, SnapshotId user, std::uint64_t bytes) {
  const auto find = [&](std::optional<SnapshotId> wanted) {
    return std::ranges::find_if(
        slots_, [&](const Slot& slot) { return slot.owner == owner && slot.user == wanted; });
  };
  auto slot = owner == kPeer ? slots_.end() : find(user);
  if (slot == slots_.end()) slot = find(std::nullopt);
  if (slot == slots_.end())
    slot = slots_.insert(slot, {owner, memory_file("rankwise-snapshot", "")});
  if (bytes > slot->bytes) {
    require_room_for(total_bytes() - slot->bytes + bytes);
    grow(slot->file, bytes);
    slot->bytes = bytes;
    slot->memory.reset();
  }
  slot->user = user;
  return static_cast<int>(slot - slots_.begin());
}

void Slots::release(SnapshotId user) {
  for (Slot& slot : slots_) {
    if (slot.user == user) slot.user.reset();
  }
}

std::shared_ptr<const Mapping> Slots::memory(int slot) {
  std::shared_ptr<const Mapping>& mapped = slots_.at(slot).memory;
  if (!mapped) mapped = std::make_shared<const Mapping>(file(slot));
  return mapped;
}

std::uint64_t Slots::total_bytes() const {
  std::uint64_t total = 0;
  for (const Slot& slot : slots_) total += slot.bytes;
  return total;
}

}  // namespace rankwise::checkpoint::vault
