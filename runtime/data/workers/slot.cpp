#include "data/workers/slot.h"

#include <cstring>
#include <new>

#include "data/describe.h"
#include "net/codec.h"

namespace rankwise::data {
namespace {

std::shared_ptr<std::byte> copy_of(std::span<const std::byte> bytes) {
  static constexpr std::align_val_t kAlignment{kArrayAlignment};
  std::shared_ptr<std::byte> copy(static_cast<std::byte*>(::operator new(bytes.size(), kAlignment)),
                                  [](std::byte* data) { ::operator delete(data, kAlignment); });
  std::memcpy(copy.get(), bytes.data(), bytes.size());
  return copy;
}

std::vector<Array> read_manifest(Decoder manifest, std::byte* base) {
  std::vector<Array> arrays;
  while (!manifest.empty()) {
    arrays.push_back(
        {.name = manifest.read<std::string>(),
         .dtype = manifest.read<DType>(),
         .shape = manifest.read<Shape>(),
         .bytes = {base + manifest.read<std::size_t>(), manifest.read<std::size_t>()}});
  }
  return arrays;
}

}  // namespace

std::uint64_t Slot::issue_ticket() {
  header().current_sample.store(kNoSample, std::memory_order_relaxed);
  header().state.store(ticket_ += SlotHeader::kTicketStep);
  return ticket_;
}

bool Slot::request_doorbell() {
  return (header().state.fetch_or(SlotHeader::kAwaited) & SlotHeader::kDone) == 0;
}

Batch Slot::read(Task task, bool copy) {
  if (header().capacity > mapping_.size()) mapping_.grow(header().capacity);
  const std::size_t end_of_arrays = header().manifest_offset;
  const std::string_view manifest(reinterpret_cast<const char*>(mapping_.data()) + end_of_arrays,
                                  used_bytes() - end_of_arrays);
  if (failed()) throw DataError(std::string(manifest));
  std::shared_ptr<std::byte> storage =
      copy ? copy_of({mapping_.data(), end_of_arrays})
           : std::shared_ptr<std::byte>(shared_from_this(), mapping_.data());
  std::vector<Array> arrays = read_manifest(Decoder(manifest), storage.get());
  return {std::move(arrays), std::move(storage), std::move(task.indices), task.valid};
}

}  // namespace rankwise::data
