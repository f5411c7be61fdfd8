#pragma once

#include <string>

#include "base/environment.h"
#include "rankwise/error.h"

namespace rankwise::agent {

class GpuFault : public Error {
 public:
  using Error::Error;
};

/// Throws GpuFault if this pod has GPUs and CUDA does not start, since many scripts would then
/// train on the CPU. This static program cannot load the driver, so `python` does, if there is one.
void check_gpus(const std::string& python, const Environment& environment);

}  // namespace rankwise::agent
