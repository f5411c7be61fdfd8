#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "rankwise/batch.h"

/// Wording that the loader's errors share.
namespace rankwise::data {

/// Stands for the current sample while none is being made.
inline constexpr std::uint64_t kNoSample = ~std::uint64_t{0};

/// Such as "float32[28, 28]".
std::string describe_array(DType dtype, const Shape& shape);
/// "sample 7" or, for kNoSample, "the batch of samples [7, 3, 9]".
std::string describe_work(std::uint64_t sample, std::span<const std::uint64_t> indices);
/// The type and message of the exception being handled.
std::string describe_current_exception();

}  // namespace rankwise::data
