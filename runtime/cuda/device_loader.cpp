#include "rankwise/device_loader.h"

#include <future>

#include "base/strformat.h"
#include "cuda/driver.h"
#include "cuda/uploader.h"
#include "rankwise/process_state.h"

namespace rankwise {
namespace {

using Upload = std::optional<cuda::Uploader::Upload>;

// Below this, starting a thread costs more than filling the pinned buffer.
constexpr std::size_t kBytesWorthAThread = 1 << 20;

int choose_device(const DeviceLoaderOptions& options) {
  if (cuda::device_count() == 0) {
    throw ConfigError(strformat("DeviceLoader needs a GPU: {}", cuda::why_no_device()));
  }
  const std::optional<int> device = options.device ? options.device : ProcessState().device().index;
  if (!device)
    throw ConfigError("DeviceLoader needs the nccl back end, or a device in its options");
  cuda::bind_device(*device);
  return *device;
}

std::size_t bytes_in(const Batch& batch) {
  std::size_t bytes = 0;
  for (const Array& array : batch.arrays()) bytes += array.bytes.size();
  return bytes;
}

}  // namespace

struct DeviceLoader::Parts {
  DataLoader loader;
  std::shared_ptr<cuda::Uploader> uploader;
  /// The batch on its way.
  std::optional<std::future<Upload>> ahead;

  // An error waits in the future, so that it surfaces in its own batch's place.
  std::future<Upload> start_upload() {
    std::promise<Upload> now;
    try {
      std::optional<Batch> host = loader.next();
      if (host && bytes_in(*host) >= kBytesWorthAThread) {
        return std::async(std::launch::async, [to = uploader, host = std::move(host)]() mutable {
          return Upload(to->start(*std::exchange(host, {})));
        });
      }
      now.set_value(host ? Upload(uploader->start(*host)) : Upload());
    } catch (const Error&) {
      now.set_exception(std::current_exception());
    }
    return now.get_future();
  }
};

DeviceLoader::DeviceLoader(DataLoader loader, const DeviceLoaderOptions& options)
    : parts_(new Parts{std::move(loader),
                       std::make_shared<cuda::Uploader>(choose_device(options), options.stream)}) {}

DeviceLoader::DeviceLoader(DeviceLoader&&) noexcept = default;
DeviceLoader& DeviceLoader::operator=(DeviceLoader&&) noexcept = default;
DeviceLoader::~DeviceLoader() = default;

DeviceLoader::Iterator DeviceLoader::begin() {
  start_epoch();
  return Iterator(*this);
}

void DeviceLoader::start_epoch() {
  parts_->ahead.reset();
  parts_->loader.start_epoch();
}

std::optional<Batch> DeviceLoader::next() {
  std::optional<std::future<Upload>> ahead = std::exchange(parts_->ahead, {});
  Upload upload = ahead ? ahead->get() : parts_->start_upload().get();
  parts_->loader.hold_position();
  if (!upload) return {};
  parts_->ahead = parts_->start_upload();
  return parts_->uploader->hand_over(std::move(*upload));
}

std::uint64_t DeviceLoader::size() const { return parts_->loader.size(); }
std::uint64_t DeviceLoader::accumulation() const { return parts_->loader.accumulation(); }
std::uint64_t DeviceLoader::epoch() const { return parts_->loader.epoch(); }
Config DeviceLoader::state_dict() const { return parts_->loader.state_dict(); }

void DeviceLoader::set_epoch(std::uint64_t epoch) {
  parts_->loader.set_epoch(epoch);
  parts_->ahead.reset();
}

void DeviceLoader::load_state_dict(const Config& state) {
  parts_->loader.load_state_dict(state);
  parts_->ahead.reset();
}

double DeviceLoader::wait_seconds() const { return parts_->loader.wait_seconds(); }

std::vector<int> DeviceLoader::worker_pids() const { return parts_->loader.worker_pids(); }

}  // namespace rankwise
