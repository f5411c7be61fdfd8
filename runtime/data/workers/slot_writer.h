#pragma once

#include <string_view>
#include <vector>

#include "base/wait.h"
#include "data/workers/shared_memory.h"
#include "data/workers/slot_header.h"
#include "rankwise/batch.h"

namespace rankwise::data {

/// The worker's side of a slot. It grows to hold the largest batch.
class SlotWriter final : public ArrayWriter {
 public:
  explicit SlotWriter(Fd memory);

  /// Empties the slot for a task. False if the task has been cancelled.
  bool begin(std::uint64_t ticket);
  std::atomic<std::uint64_t>& current_sample() { return header().current_sample; }

  // These end the task, and return whether the consumer waits for its doorbell.
  bool finish();
  bool fail(std::string_view message);

 private:
  std::byte* allocate(std::size_t bytes) override;
  bool publish(std::string_view manifest, bool failed);
  SlotHeader& header() const { return *reinterpret_cast<SlotHeader*>(mappings_.front().data()); }

  Fd memory_;
  /// Ever larger views of the same memory. The smaller ones keep a task's earlier arrays in place.
  std::vector<Mapping> mappings_;
  std::vector<std::size_t> offsets_;
  std::string manifest_;
  std::size_t used_ = 0;
  std::uint64_t ticket_ = 0;
  Clock::time_point started_;
};

}  // namespace rankwise::data
