#include "comm/backend.h"

namespace rankwise::comm {

std::unique_ptr<Backend> connect_nccl(const Group& /*group*/, int /*device*/, Seconds /*timeout*/) {
  throw ConfigError(
      "the back end is nccl, but this program was built without NCCL: build it with "
      "-DRANKWISE_CUDA=ON, or choose gloo");
}

}  // namespace rankwise::comm
