#pragma once

#include <cstdint>

#include "net/codec.h"

/// What a consumer and its workers tell each other. Both run the same build, so values travel as
/// they lie in memory, and the format has no version.
namespace rankwise::data {

/// A message is a series of commands. Each is followed by a loader's id, and then by:
enum class Command : std::uint8_t {
  /// The worker's index, the number of workers and Recipe::native. The doorbell's descriptor comes
  /// with it, and then Recipe::foreign if `native` is empty.
  open,
  /// Nothing. The slot's descriptor comes with it, and slots are numbered as they come.
  add_slot,
  /// The slot's number, a ticket, and the task's seed, epoch, indices, details and blend turn.
  produce,
  /// Nothing.
  close,
};

/// The descriptors that a worker starts with, at the numbers that they have after an exec.
struct WorkerEnds {
  int commands = 3;
  int descriptors = 4;
  /// Becomes readable when the consumer's process ends.
  int parent = 5;
};

}  // namespace rankwise::data
