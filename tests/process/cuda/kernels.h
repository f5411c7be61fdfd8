#pragma once

#include <cstdint>

#include "rankwise/cuda_stream.h"
#include "rankwise/generator.h"

namespace rankwise::test {

struct Draws {
  std::uint32_t word;
  std::uint64_t below;
  std::uint64_t of_child;
  double uniform;
  double normal;
};

RANKWISE_HOST_DEVICE inline Draws draw(int index) {
  Generator rng(0x0123456789abcdef, ~std::uint64_t(index), std::uint64_t(index) << 30 | index % 4);
  return {rng(), rng.below(1'000'003), rng.split(index).next64(), rng.uniform(-0.3, 1.1),
          rng.normal()};
}

/// Null in a build without the CUDA Toolkit. All pointers are to memory that the GPU can use.
struct Kernels {
  void (*draw)(Draws* out, int count);
  /// Keeps `stream` busy until the host sets `*open`.
  void (*wait_for_gate)(const volatile int* open, CudaStream stream);
  /// Keeps `stream` busy for about that long.
  void (*spin)(int microseconds, CudaStream stream);
};
extern const Kernels* const kKernels;

}  // namespace rankwise::test
