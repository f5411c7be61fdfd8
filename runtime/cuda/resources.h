#pragma once

#include <cstddef>
#include <memory>

#include "rankwise/cuda_stream.h"

/// Owners of CUDA objects on the calling thread's current device. Failures throw Error.
namespace rankwise::cuda {

/// Calls the named driver function, and ignores a failure: CUDA may have shut down already.
struct Release {
  const char* function = nullptr;
  void operator()(void* handle) const noexcept;
};
using Handle = std::unique_ptr<void, Release>;

/// Runs beside the default stream.
class SideStream {
 public:
  SideStream();
  CudaStream get() const { return static_cast<CudaStream>(handle_.get()); }

 private:
  Handle handle_;
};

/// A point in a stream. One that was never recorded counts as reached.
class Event {
 public:
  Event();
  void record(CudaStream stream);
  bool reached() const;
  void wait_on_host() const;
  /// Holds back later work in `stream`, without blocking the caller.
  void wait_in(CudaStream stream) const;

 private:
  Handle handle_;
};

/// A block that only grows. Growing drops the contents, so nothing may be using them.
class Memory {
 public:
  enum class Kind { device, pinned };

  explicit Memory(Kind kind) : kind_(kind) {}
  void reserve(std::size_t bytes);
  std::size_t capacity() const { return capacity_; }
  std::byte* data() const { return static_cast<std::byte*>(handle_.get()); }

 private:
  Kind kind_;
  std::size_t capacity_ = 0;
  Handle handle_;
};

/// In either direction, in the order of `stream`.
void copy_async(void* to, const void* from, std::size_t bytes, CudaStream stream);
void synchronize(CudaStream stream);
bool is_capturing_graph(CudaStream stream);

}  // namespace rankwise::cuda
