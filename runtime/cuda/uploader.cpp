#include "cuda/uploader.h"

#include <algorithm>

#include "base/log.h"
#include "cuda/driver.h"

namespace rankwise::cuda {
namespace {

// More are made only while the user keeps batches.
constexpr std::size_t kMaxFreeSlots = 4;

// Each array starts as aligned as an allocation of its own would.
std::size_t padded(std::size_t bytes) { return (bytes + 255) / 256 * 256; }

}  // namespace

Uploader::Upload Uploader::start(const Batch& host) {
  bind_device(device_);
  std::size_t total = 0;
  for (const Array& array : host.arrays()) total += padded(array.bytes.size());
  const std::shared_ptr<Slot> slot = lease(total);

  std::vector<Array> arrays = host.arrays();
  std::size_t offset = 0;
  for (Array& array : arrays) {
    std::copy(array.bytes.begin(), array.bytes.end(), slot->pinned.data() + offset);
    array.bytes = {slot->device.data() + offset, array.bytes.size()};
    offset += padded(array.bytes.size());
  }
  slot->consumed.wait_in(copies_.get());
  copy_async(slot->device.data(), slot->pinned.data(), total, copies_.get());
  slot->arrived.record(copies_.get());
  return {Batch(std::move(arrays), slot, host.indices(), host.valid()), &slot->arrived};
}

Batch Uploader::hand_over(Upload upload) const {
  bind_device(device_);
  upload.arrived->wait_in(consumer_);
  return std::move(upload.batch);
}

std::shared_ptr<Uploader::Slot> Uploader::lease(std::size_t bytes) {
  std::unique_ptr<Slot> slot;
  if (const std::lock_guard lock(mutex_); !free_.empty()) {
    slot = std::move(free_.front());
    free_.erase(free_.begin());
  }
  if (!slot) slot = std::make_unique<Slot>();
  // The last copy out of the pinned buffer must be over. This also bounds how far the host can run
  // ahead of the GPU.
  slot->arrived.wait_on_host();
  if (bytes > slot->device.capacity()) slot->consumed.wait_on_host();
  slot->pinned.reserve(bytes);
  slot->device.reserve(bytes);
  return {slot.release(), [self = shared_from_this()](Slot* done) {
            self->take_back(std::unique_ptr<Slot>(done));
          }};
}

void Uploader::take_back(std::unique_ptr<Slot> slot) noexcept {
  try {
    bind_device(device_);
    slot->consumed.record(consumer_);
    const std::lock_guard lock(mutex_);
    // Freeing GPU memory waits for the work that uses it.
    if (free_.size() < kMaxFreeSlots) free_.push_back(std::move(slot));
  } catch (const std::exception& error) {
    // Whatever broke CUDA is reported by the next call that can throw.
    log_debug("dropping the GPU buffer of a batch: {}", error.what());
  }
}

}  // namespace rankwise::cuda
