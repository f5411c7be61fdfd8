#pragma once

#include <vector>

#include "cuda/resources.h"
#include "rankwise/communicator.h"

namespace rankwise::test {

/// Values in host or GPU memory, so that one test covers both.
template <class T>
class Placed {
 public:
  Placed(std::vector<T> values, bool on_device) : host_(std::move(values)), on_device_(on_device) {
    if (!on_device_) return;
    device_.reserve(host_.size() * sizeof(T));
    copy(device_.data(), host_.data());
  }

  std::span<T> span() {
    return {on_device_ ? reinterpret_cast<T*>(device_.data()) : host_.data(), host_.size()};
  }

  /// Waits for the default stream, as any CUDA program would.
  std::vector<T> read() {
    if (on_device_) copy(host_.data(), device_.data());
    return host_;
  }

 private:
  void copy(void* to, const void* from) const {
    cuda::copy_async(to, from, host_.size() * sizeof(T), nullptr);
    cuda::synchronize(nullptr);
  }

  std::vector<T> host_;
  bool on_device_;
  cuda::Memory device_{cuda::Memory::Kind::device};
};

}  // namespace rankwise::test
