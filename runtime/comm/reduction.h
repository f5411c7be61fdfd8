#pragma once

#include <cstddef>

#include "rankwise/communicator.h"

/// Arithmetic on host memory, for every type that can be reduced.
namespace rankwise::comm {

/// `out` may be `a`. A mean is summed here, and finished by `divide`. Integers wrap around.
void combine(DType type, Reduce reduce, void* out, const void* a, const void* b, std::size_t count);
void divide(Buffer values, int divisor);

}  // namespace rankwise::comm
