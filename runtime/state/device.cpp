#include "base/strformat.h"
#include "cuda/driver.h"
#include "rankwise/process_state.h"
#include "state/core.h"
#include "state/rendezvous.h"

namespace rankwise {

void choose_backend(std::string_view backend) {
  Core::get().backend = parse_backend("the backend", backend);
}

std::string ProcessState::backend() const {
  const Core& core = Core::get();
  if (core.backend != Backend::automatic) return core.backend == Backend::nccl ? "nccl" : "gloo";
  return !core.link.is_forbidden() && cuda::device_count() > 0 ? "nccl" : "gloo";
}

Device ProcessState::device() const {
  if (Core::get().link.is_forbidden() || backend() == "gloo") return {};
  const int count = cuda::device_count();
  if (count == 0)
    throw ConfigError("the backend is nccl, which needs a GPU: " + cuda::why_no_device());
  // srun --gpus-per-task shows each rank a different single GPU.
  const bool sees_only_its_own = count == 1 && Core::get().settings.identity.launcher != "torchrun";
  if (local_world_size() > count && !sees_only_its_own) {
    throw ConfigError(
        strformat("this node has {} ranks but {} visible GPUs; start fewer, or set "
                  "RANKWISE_BACKEND=gloo to use the CPU",
                  local_world_size(), count));
  }
  const int index = sees_only_its_own ? 0 : local_rank();
  cuda::bind_device(index);
  return {index};
}

}  // namespace rankwise
