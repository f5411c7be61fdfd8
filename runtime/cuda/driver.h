#pragma once

#include <string>

/// The CUDA driver, loaded on first use. Needs no toolkit to build and no driver to run. The first
/// call starts CUDA, so a process that will fork or launch ranks must make none. Thread-safe.
namespace rankwise::cuda {

/// The GPUs that this process can use; 0 without a driver or with all of them hidden. Throws Error
/// if there are GPUs and they do not work.
int device_count();

/// Why device_count() is 0, such as "the NVIDIA driver (libcuda.so.1) is not installed".
std::string why_no_device();

/// Makes a GPU current on the calling thread, for the CUDA runtime and PyTorch too. Throws
/// ConfigError if there is no such GPU, and Error if it cannot be used.
void bind_device(int index);

/// This one never starts CUDA.
bool is_device_memory(const void* address);

}  // namespace rankwise::cuda
