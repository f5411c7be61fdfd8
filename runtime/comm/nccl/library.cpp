#include "comm/nccl/library.h"

#include <dlfcn.h>

#include "base/strformat.h"
#include "rankwise/error.h"

namespace rankwise::comm {
namespace {

// The first with non-blocking communicators.
constexpr int kOldestVersion = NCCL_VERSION(2, 14, 0);

void* find(void* library, const char* name) {
  void* function = ::dlsym(library, name);
  if (function == nullptr) throw ConfigError(strformat("libnccl.so.2 lacks {}", name));
  return function;
}

void* load() {
  void* library = ::dlopen("libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    const std::string why = ::dlerror();
    library = ::dlopen(RANKWISE_NCCL_FOLDER "/libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) {
      throw ConfigError(strformat("the back end is nccl, but NCCL cannot be loaded: {}", why));
    }
  }
  int version = 0;
  reinterpret_cast<decltype(&ncclGetVersion)>(find(library, "ncclGetVersion"))(&version);
  if (version < kOldestVersion) {
    throw ConfigError(strformat("NCCL must be 2.14 or later, got version code {}", version));
  }
  return library;
}

}  // namespace

void* nccl_function(const char* name) {
  static void* const library = load();
  return find(library, name);
}

void check_nccl(ncclResult_t result, const char* what) {
  if (result == ncclSuccess || result == ncclInProgress) return;
  const std::string message =
      strformat("nccl: {} failed: {}. {}", what, RANKWISE_NCCL(ncclGetErrorString)(result),
                RANKWISE_NCCL(ncclGetLastError)(nullptr));
  // A connection that a dead rank reset can show as either.
  if (result == ncclRemoteError || result == ncclSystemError) throw PeerError(message);
  throw Error(message);
}

}  // namespace rankwise::comm
