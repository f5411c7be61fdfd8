#pragma once

#include <cstddef>

namespace rankwise::checkpoint {

/// XXH3's update of `state`, compiled for AVX2 on x86-64. Call it only where the processor has
/// that.
void update_with_avx2(void* state, const void* bytes, std::size_t size);

}  // namespace rankwise::checkpoint
