#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "cuda/resources.h"
#include "rankwise/batch.h"

namespace rankwise::cuda {

/// Copies batches to a GPU through reused pairs of pinned and device buffers. Thread-safe. Must be
/// owned by a shared_ptr, which its batches keep.
class Uploader : public std::enable_shared_from_this<Uploader> {
 public:
  struct Upload {
    Batch batch;
    /// Lives as long as `batch`.
    const Event* arrived = nullptr;
  };

  /// `device` must be current.
  Uploader(int device, CudaStream consumer) : device_(device), consumer_(consumer) {}

  /// Returns once `host` has been read, while the copy to the GPU goes on.
  Upload start(const Batch& host);
  /// Orders the consumer's stream after the copy.
  Batch hand_over(Upload upload) const;

 private:
  struct Slot {
    Memory pinned{Memory::Kind::pinned};
    Memory device{Memory::Kind::device};
    Event arrived;
    Event consumed;
  };

  std::shared_ptr<Slot> lease(std::size_t bytes);
  void take_back(std::unique_ptr<Slot> slot) noexcept;

  int device_;
  CudaStream consumer_;
  SideStream copies_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Slot>> free_;
};

}  // namespace rankwise::cuda
