#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "rankwise/dtype.h"

namespace rankwise::sources {

using Widen = void (*)(const char* stored, std::span<std::int64_t> out);

/// The function that converts stored integers, at any alignment, to int64. Null for other types.
Widen widen_from(DType type, bool big_endian);

/// Reverses the bytes of each element.
void swap_bytes(std::span<std::byte> elements, std::size_t element_bytes);

}  // namespace rankwise::sources
