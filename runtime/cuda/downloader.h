#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>

#include "cuda/resources.h"

namespace rankwise::cuda {

/// Copies from one GPU to the host on a stream of its own, beside the kernels that run there. One
/// thread at a time may use it, after `bind`. Failures throw Error.
class Downloader {
 public:
  using Bytes = std::span<const std::byte>;

  /// For the GPU that holds `address`.
  explicit Downloader(const void* address);

  void bind() const;
  /// Waits for all that has been queued on the GPU, in any stream.
  static void await_device();
  /// Lets the GPU write straight into that memory. `owner` keeps it mapped while it is pinned,
  /// which is until other memory is given under the same key.
  void pin(int key, std::span<std::byte> memory, std::shared_ptr<const void> owner);

  /// Done after the next `await_copies`.
  void copy(std::byte* to, Bytes from);
  void await_copies();
  /// Shows the host `from`, a stretch at a time, and keeps none of it.
  void scan(Bytes from, const std::function<void(Bytes)>& each);

 private:
  struct Pinned {
    std::shared_ptr<const void> owner;
    Handle registration;
  };

  int device_;
  SideStream stream_;
  Memory window_{Memory::Kind::pinned};
  std::map<int, Pinned> pinned_;
};

}  // namespace rankwise::cuda
