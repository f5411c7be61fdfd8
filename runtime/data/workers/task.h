#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rankwise::data {

/// One batch on every replica. An optimizer step is one round, or several with accumulation.
struct Round {
  /// Where it begins in the epoch, and how many samples it has over all replicas.
  std::uint64_t position = 0;
  std::uint64_t samples = 0;
  /// In an epoch's short last step, the rounds that are still to come, with this one; else 0.
  std::uint64_t left_in_short_step = 0;

  bool operator==(const Round&) const = default;
};

/// The order for one batch. A batch is a function of its task alone, so it can be made again.
struct Task {
  std::uint64_t seed = 0;
  std::uint64_t epoch = 0;
  std::vector<std::uint64_t> indices;
  /// Whatever else the producer needs, such as a Python sampler's keys.
  std::string details;
  /// See sources/blend_plan.h.
  std::uint64_t blend_turn = 0;

  // Only the consumer reads these two.
  std::size_t valid = 0;
  Round round;
};

}  // namespace rankwise::data
