#include "data/workers/slot_writer.h"

#include <bit>
#include <cstring>

#include "data/describe.h"
#include "data/workers/handoff.h"
#include "net/codec.h"

namespace rankwise::data {

SlotWriter::SlotWriter(Fd memory) : memory_(std::move(memory)) {
  mappings_.emplace_back(memory_, kFirstSlotBytes);
}

bool SlotWriter::begin(std::uint64_t ticket) {
  if (SlotHeader::ticket_of(header().state) != ticket) return false;
  ticket_ = ticket;
  started_ = Clock::now();
  mappings_.erase(mappings_.begin(), mappings_.end() - 1);
  header().current_sample.store(kNoSample, std::memory_order_relaxed);
  arrays_.clear();
  offsets_.clear();
  used_ = sizeof(SlotHeader);
  return true;
}

std::byte* SlotWriter::allocate(std::size_t bytes) {
  const std::size_t offset = (used_ + kArrayAlignment - 1) / kArrayAlignment * kArrayAlignment;
  if (offset + bytes > mappings_.back().size()) {
    Mapping larger(memory_, std::bit_ceil(offset + bytes));
    resize_shared_memory(memory_, larger.size());
    mappings_.push_back(std::move(larger));
  }
  used_ = offset + bytes;
  offsets_.push_back(offset);
  return mappings_.back().data() + offset;
}

bool SlotWriter::finish() {
  manifest_.clear();
  for (std::size_t i = 0; i < arrays_.size(); ++i) {
    const Array& array = arrays_[i];
    pack_into(manifest_, array.name, array.dtype, array.shape, offsets_[i], array.bytes.size());
  }
  return publish(manifest_, false);
}

bool SlotWriter::fail(std::string_view message) {
  used_ = sizeof(SlotHeader);
  return publish(message, true);
}

bool SlotWriter::publish(std::string_view manifest, bool failed) {
  std::memcpy(allocate(manifest.size()), manifest.data(), manifest.size());
  finish_copies();
  SlotHeader& shared = header();
  shared.failed = failed;
  shared.manifest_offset = offsets_.back();
  shared.used_bytes = used_;
  shared.capacity = mappings_.back().size();
  shared.work_time = Clock::now() - started_;
  std::uint64_t state = shared.state;
  while (SlotHeader::ticket_of(state) == ticket_) {
    if (shared.state.compare_exchange_weak(state, state | SlotHeader::kDone)) {
      return (state & SlotHeader::kAwaited) != 0;
    }
  }
  return false;
}

}  // namespace rankwise::data
