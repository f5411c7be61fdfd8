#include "cuda/driver.h"

#include <dlfcn.h>
#include <link.h>

#include <map>
#include <mutex>
#include <string_view>

#include "base/environment.h"
#include "base/gpus.h"
#include "base/strformat.h"
#include "cuda/library.h"
#include "rankwise/error.h"

namespace rankwise::cuda {
namespace {

struct Devices {
  int count = 0;
  std::string problem;
  /// There should be some.
  bool is_fault = false;
};

Devices find_devices() {
  const Environment environment = current_environment();
  if (hides_gpus(environment)) {
    return {0,
            strformat("CUDA_VISIBLE_DEVICES is '{:.40}'", environment.at("CUDA_VISIBLE_DEVICES"))};
  }
  Devices found{.problem = "the NVIDIA driver finds no GPU",
                .is_fault = was_allotted_gpus(environment)};
  try {
    const int status = try_call("cuInit", 0U);
    if (status != kSuccess && !means_no_gpu(status)) found.is_fault = true;
    check_status("cuInit", status);
    call("cuDeviceGetCount", &found.count);
  } catch (const Error& error) {
    found.problem = error.what();
  }
  return found.count > 0 ? Devices{found.count} : found;
}

const Devices& devices() {
  static const Devices found = find_devices();
  return found;
}

// The one that the CUDA runtime uses too. It is kept until the process ends.
void* primary_context(int index) {
  static std::mutex mutex;
  static std::map<int, void*> contexts;
  const std::lock_guard lock(mutex);
  void*& context = contexts[index];
  if (context == nullptr) {
    int device = 0;
    call("cuDeviceGet", &device, index);
    call("cuDevicePrimaryCtxRetain", &context, device);
  }
  return context;
}

bool driver_is_loaded() {
  const auto is_driver = [](dl_phdr_info* library, std::size_t /*size*/, void* /*data*/) {
    return std::string_view(library->dlpi_name).find("/libcuda.so") != std::string_view::npos ? 1
                                                                                              : 0;
  };
  return ::dl_iterate_phdr(is_driver, nullptr) != 0;
}

}  // namespace

void* driver_function(const char* name) {
  static void* const library = ::dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw Error("the NVIDIA driver (libcuda.so.1) is not installed");
  void* function = ::dlsym(library, name);
  if (function == nullptr) throw Error(strformat("the NVIDIA driver lacks {}", name));
  return function;
}

void check_status(const char* name, int status) {
  if (status == kSuccess) return;
  const char* text = nullptr;
  try_call("cuGetErrorString", status, &text);
  throw Error(strformat("{} failed: {}", name, text != nullptr ? text : "unknown CUDA error"));
}

int device_count() {
  if (devices().is_fault) {
    throw Error(
        strformat("this machine's GPUs do not work: {}; RANKWISE_BACKEND=gloo runs on the CPU",
                  devices().problem));
  }
  return devices().count;
}

std::string why_no_device() { return devices().problem; }

void bind_device(int index) {
  if (device_count() == 0) {
    throw ConfigError(strformat("cannot use GPU {}: {}", index, why_no_device()));
  }
  if (index < 0 || index >= device_count()) {
    throw ConfigError(strformat("cannot use GPU {}: this process sees {}", index, device_count()));
  }
  call("cuCtxSetCurrent", primary_context(index));
}

bool is_device_memory(const void* address) {
  constexpr int kMemoryTypeAttribute = 2;
  constexpr unsigned kDeviceMemory = 2;
  unsigned type = 0;
  return driver_is_loaded() &&
         try_call("cuPointerGetAttribute", &type, kMemoryTypeAttribute, address) == kSuccess &&
         type == kDeviceMemory;
}

}  // namespace rankwise::cuda
