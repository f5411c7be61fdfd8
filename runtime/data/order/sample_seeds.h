#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace rankwise::data {

/// Seeds for three generators of another language, such as Python's, NumPy's and torch's.
using SampleSeeds = std::array<std::uint32_t, 3>;

/// Those generators take 32 bits, among which hashes of 100,000 indices would collide. These are a
/// permutation of the index instead, so that within an epoch no two of 2^32 samples share one.
SampleSeeds sample_seeds(std::uint64_t seed, std::uint64_t epoch, std::uint64_t index);
SampleSeeds batch_seeds(std::uint64_t seed, std::uint64_t epoch,
                        std::span<const std::uint64_t> indices);

}  // namespace rankwise::data
