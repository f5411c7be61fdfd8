#include "cuda/downloader.h"

#include <algorithm>

#include "cuda/driver.h"
#include "cuda/library.h"

namespace rankwise::cuda {
namespace {

constexpr int kDeviceOrdinalAttribute = 9;
constexpr unsigned kPinnedForEveryContext = 1;
constexpr std::size_t kWindowBytes = std::size_t{16} << 20;

int bind_device_of(const void* address) {
  int device = 0;
  call("cuPointerGetAttribute", &device, kDeviceOrdinalAttribute, address);
  bind_device(device);
  return device;
}

}  // namespace

Downloader::Downloader(const void* address) : device_(bind_device_of(address)) {}

void Downloader::bind() const { bind_device(device_); }

void Downloader::await_device() { call("cuCtxSynchronize"); }

void Downloader::pin(int key, std::span<std::byte> memory, std::shared_ptr<const void> owner) {
  if (memory.empty() || (pinned_.contains(key) && pinned_.at(key).owner == owner)) return;
  pinned_.erase(key);
  driver_function("cuMemHostUnregister");  // looked up now, so that releasing cannot throw
  call("cuMemHostRegister_v2", static_cast<void*>(memory.data()), memory.size(),
       kPinnedForEveryContext);
  pinned_.emplace(key,
                  Pinned{std::move(owner), Handle(memory.data(), Release{"cuMemHostUnregister"})});
}

void Downloader::copy(std::byte* to, Bytes from) {
  copy_async(to, from.data(), from.size(), stream_.get());
}

void Downloader::await_copies() { synchronize(stream_.get()); }

void Downloader::scan(Bytes from, const std::function<void(Bytes)>& each) {
  window_.reserve(kWindowBytes);
  for (std::size_t done = 0; done < from.size(); done += kWindowBytes) {
    const Bytes stretch = from.subspan(done, std::min(kWindowBytes, from.size() - done));
    copy(window_.data(), stretch);
    await_copies();
    each({window_.data(), stretch.size()});
  }
}

}  // namespace rankwise::cuda
