#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "rankwise/batch.h"
#include "rankwise/cuda_stream.h"
#include "rankwise/data_loader.h"

namespace rankwise {

struct DeviceLoaderOptions {
  /// The stream in which batches are used. It must outlive the loader and its batches.
  CudaStream stream = nullptr;
  /// Among the visible GPUs. The default is the device of the ProcessState.
  std::optional<int> device;
};

/// Delivers a loader's batches in GPU memory. While one is in use, the next goes through a pinned
/// buffer to the GPU on a stream of its own.
///
///     DeviceLoader batches(DataLoader(dataset, options), {.stream = stream});
///     for (const Batch& batch : batches) {
///       kernel<<<n, m, 0, stream>>>(batch.get<float>("x").data());
///     }
///
/// The arrays of a batch point into GPU memory, and are ready for work queued in `stream`. Their
/// memory is used again only after the last copy of the batch is gone and the work queued in
/// `stream` until then is done, so nothing needs to wait on the host.
///
/// It needs the NVIDIA driver to run, but no toolkit to build. Without a GPU, the constructor
/// throws ConfigError. Order, state, errors and thread safety are those of DataLoader.
class DeviceLoader {
 public:
  using Iterator = BatchIterator<DeviceLoader>;

  explicit DeviceLoader(DataLoader loader, const DeviceLoaderOptions& options = {});
  DeviceLoader(DeviceLoader&&) noexcept;
  DeviceLoader& operator=(DeviceLoader&&) noexcept;
  ~DeviceLoader();

  Iterator begin();
  std::default_sentinel_t end() const { return {}; }
  void start_epoch();
  std::optional<Batch> next();

  std::uint64_t size() const;
  std::uint64_t accumulation() const;
  /// These count the batches that were delivered, and not the one on its way.
  std::uint64_t epoch() const;
  Config state_dict() const;
  void set_epoch(std::uint64_t epoch);
  void load_state_dict(const Config& state);

  double wait_seconds() const;
  std::vector<int> worker_pids() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace rankwise
