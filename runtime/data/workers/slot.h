#pragma once

#include <memory>

#include "data/workers/shared_memory.h"
#include "data/workers/slot_header.h"
#include "data/workers/task.h"
#include "rankwise/batch.h"

namespace rankwise::data {

/// The consumer's side of a slot. It is free when only its lane refers to it.
class Slot : public std::enable_shared_from_this<Slot> {
 public:
  explicit Slot(const Fd& memory) : mapping_(memory, kFirstSlotBytes) {}

  /// Reserves the slot for a new task, cancelling any other, and returns the ticket.
  std::uint64_t issue_ticket();
  bool done() const { return (header().state.load() & SlotHeader::kDone) != 0; }
  /// Asks the worker to ring when the task is done. False if it already is.
  bool request_doorbell();

  std::uint64_t current_sample() const { return header().current_sample; }
  // These need the task to be done.
  bool failed() const { return header().failed; }
  std::size_t used_bytes() const { return header().used_bytes; }
  std::chrono::nanoseconds work_time() const { return header().work_time; }
  /// The batch keeps the slot, unless it is a copy. Throws the worker's error as a DataError.
  Batch read(Task task, bool copy);

 private:
  SlotHeader& header() const { return *reinterpret_cast<SlotHeader*>(mapping_.data()); }

  Mapping mapping_;
  std::uint64_t ticket_ = 0;
};

}  // namespace rankwise::data
