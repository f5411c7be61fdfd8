#include "cuda/driver.h"

#include <dlfcn.h>

#include "base/environment.h"
#include "base/strformat.h"
#include "rankwise/error.h"

namespace rankwise::cuda {
namespace {

class Driver {
 public:
  Driver() {
    try {
      start();
    } catch (const Error& error) {
      problem_ = error.what();
    }
  }

  int device_count() const { return device_count_; }
  const std::string& problem() const { return problem_; }

  /// Every driver function returns an int status, and takes only ints and pointers here.
  template <class... Args>
  void call(const char* name, Args... arguments) const {
    if (const int status = find<Args...>(name)(arguments...); status != 0) {
      const char* text = nullptr;
      find<int, const char**>("cuGetErrorString")(status, &text);
      throw Error(strformat("{} failed: {}", name, text != nullptr ? text : "unknown CUDA error"));
    }
  }

 private:
  void start() {
    const auto visible = get_variable("CUDA_VISIBLE_DEVICES");
    if (visible && (visible->empty() || visible->starts_with('-'))) {
      throw Error(strformat("CUDA_VISIBLE_DEVICES is '{:.40}'", *visible));
    }
    library_ = ::dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library_ == nullptr) throw Error("the NVIDIA driver (libcuda.so.1) is not installed");
    call("cuInit", 0U);
    call("cuDeviceGetCount", &device_count_);
    if (device_count_ == 0) throw Error("the NVIDIA driver finds no GPU");
  }

  template <class... Args>
  auto find(const char* name) const -> int (*)(Args...) {
    void* function = ::dlsym(library_, name);
    if (function == nullptr) throw Error(strformat("the NVIDIA driver lacks {}", name));
    return reinterpret_cast<int (*)(Args...)>(function);
  }

  void* library_ = nullptr;
  int device_count_ = 0;
  std::string problem_;
};

const Driver& driver() {
  static const Driver instance;
  return instance;
}

}  // namespace

int device_count() { return driver().device_count(); }

std::string why_no_device() { return driver().problem(); }

void bind_device(int index) {
  if (device_count() == 0) {
    throw ConfigError(strformat("cannot use GPU {}: {}", index, why_no_device()));
  }
  if (index < 0 || index >= device_count()) {
    throw ConfigError(strformat("cannot use GPU {}: this process sees {}", index, device_count()));
  }
  int device = 0;
  void* context = nullptr;
  driver().call("cuDeviceGet", &device, index);
  // The primary context is the one that the CUDA runtime uses. It is kept until the process ends.
  driver().call("cuDevicePrimaryCtxRetain", &context, device);
  driver().call("cuCtxSetCurrent", context);
}

}  // namespace rankwise::cuda
