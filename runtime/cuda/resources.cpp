#include "cuda/resources.h"

#include "cuda/library.h"

namespace rankwise::cuda {
namespace {

constexpr unsigned kStreamNonBlocking = 1;
constexpr unsigned kEventWithoutTiming = 2;

template <class... Args>
Handle create(const char* make, const char* release, Args... arguments) {
  // Looked up now, so that releasing cannot throw.
  driver_function(release);
  void* handle = nullptr;
  call(make, &handle, arguments...);
  return {handle, Release{release}};
}

}  // namespace

void Release::operator()(void* handle) const noexcept { try_call(function, handle); }

SideStream::SideStream()
    : handle_(create("cuStreamCreate", "cuStreamDestroy_v2", kStreamNonBlocking)) {}

Event::Event() : handle_(create("cuEventCreate", "cuEventDestroy_v2", kEventWithoutTiming)) {}

void Event::record(CudaStream stream) { call("cuEventRecord", handle_.get(), stream); }

bool Event::reached() const {
  const int status = try_call("cuEventQuery", handle_.get());
  if (status == kNotReady) return false;
  check_status("cuEventQuery", status);
  return true;
}

void Event::wait_on_host() const { call("cuEventSynchronize", handle_.get()); }

void Event::wait_in(CudaStream stream) const {
  call("cuStreamWaitEvent", stream, handle_.get(), 0U);
}

void Memory::reserve(std::size_t bytes) {
  if (bytes <= capacity_) return;
  // Allocating stalls the whole GPU, so a block that had to grow once gets room to spare.
  if (capacity_ > 0) bytes += bytes / 4;
  handle_.reset();
  capacity_ = 0;
  handle_ = kind_ == Kind::device ? create("cuMemAlloc_v2", "cuMemFree_v2", bytes)
                                  : create("cuMemHostAlloc", "cuMemFreeHost", bytes, 0U);
  capacity_ = bytes;
}

void copy_async(void* to, const void* from, std::size_t bytes, CudaStream stream) {
  if (bytes > 0) call("cuMemcpyAsync", to, from, bytes, stream);
}

void synchronize(CudaStream stream) { call("cuStreamSynchronize", stream); }

bool is_capturing_graph(CudaStream stream) {
  int status = 0;
  call("cuStreamIsCapturing", stream, &status);
  return status != 0;
}

}  // namespace rankwise::cuda
