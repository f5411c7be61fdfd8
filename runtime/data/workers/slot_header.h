#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>

namespace rankwise::data {

/// The start of a slot: the shared memory in which one worker makes batch after batch.
/// The arrays follow, and then the manifest, which describes them or holds an error.
struct SlotHeader {
  /// The flags of `state`. The rest of it is the ticket of the task that the slot is meant for, so
  /// storing another ticket cancels a task.
  static constexpr std::uint64_t kDone = 1;
  /// The consumer sleeps, and the worker must ring its doorbell.
  static constexpr std::uint64_t kAwaited = 2;
  static constexpr std::uint64_t kTicketStep = 4;

  static constexpr std::uint64_t ticket_of(std::uint64_t state) {
    return state - state % kTicketStep;
  }

  std::atomic<std::uint64_t> state;
  /// Survives the worker, and tells which sample killed it.
  alignas(64) std::atomic<std::uint64_t> current_sample;

  // The consumer reads these once the task is done.
  bool failed;
  std::size_t manifest_offset;
  std::size_t used_bytes;
  std::size_t capacity;
  std::chrono::nanoseconds work_time;
};

static_assert(std::atomic<std::uint64_t>::is_always_lock_free);

inline constexpr std::size_t kArrayAlignment = 64;
/// Only the pages that are written take memory.
inline constexpr std::size_t kFirstSlotBytes = 1 << 20;

}  // namespace rankwise::data
