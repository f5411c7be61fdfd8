#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rankwise::data {

/// The order for one batch. A batch is a function of its task alone, so it can be made again.
struct Task {
  std::uint64_t seed = 0;
  std::uint64_t epoch = 0;
  std::vector<std::uint64_t> indices;
  /// Whatever else the producer needs, such as a Python sampler's keys.
  std::string details;

  // Only the consumer reads these two.
  std::size_t valid = 0;
  /// Where the step begins in the epoch, counted over all replicas.
  std::uint64_t position = 0;
};

}  // namespace rankwise::data
