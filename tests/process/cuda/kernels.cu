#include "kernels.h"

namespace rankwise::test {
namespace {

__global__ void draw_each(Draws* out) { out[blockIdx.x] = draw(blockIdx.x); }

// Gives up after about half a minute, so that a failing test leaves the GPU usable.
__global__ void wait_for(const volatile int* open) {
  for (int i = 0; i < 300'000 && *open == 0; ++i) __nanosleep(100'000);
}

__global__ void spin_for(int microseconds) {
  for (int i = 0; i < microseconds; i += 10) __nanosleep(10'000);
}

const Kernels kLaunchers = {
    [](Draws* out, int count) { draw_each<<<count, 1>>>(out); },
    [](const volatile int* open, CudaStream stream) { wait_for<<<1, 1, 0, stream>>>(open); },
    [](int microseconds, CudaStream stream) { spin_for<<<1, 1, 0, stream>>>(microseconds); }};

}  // namespace

const Kernels* const kKernels = &kLaunchers;

}  // namespace rankwise::test
