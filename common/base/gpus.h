#pragma once

#include <string>
#include <vector>

#include "base/environment.h"

/// What can be told about NVIDIA GPUs without starting CUDA.
namespace rankwise {

/// CUDA's statuses for a machine that has no GPU to offer: a stub library, and no device.
constexpr bool means_no_gpu(int status) { return status == 34 || status == 100; }

/// The device files of this machine or container.
int count_gpu_files();

/// The GPUs that a process with these variables will see, as CUDA_VISIBLE_DEVICES names them.
std::vector<std::string> visible_gpus(const Environment& environment);

/// Whether a device plugin has put GPUs aside for this container.
bool was_allotted_gpus(const Environment& environment);

/// Whether CUDA_VISIBLE_DEVICES hides them all.
bool hides_gpus(const Environment& environment);

}  // namespace rankwise
