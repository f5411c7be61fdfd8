#pragma once

#include <cstdint>

#include "data/task.h"

namespace rankwise::data {

struct Shard {
  int replica = 0;
  int replicas = 1;

  /// This rank's, from the ProcessState.
  static Shard of_this_rank();
};

struct PlanOptions {
  std::uint64_t dataset_size = 0;
  std::int64_t batch_size = 1;
  bool shuffle = false;
  bool drop_last = false;
  std::uint64_t seed = 0;
  Shard shard;
};

/// Which samples one replica takes at any position of any epoch. Immutable.
class Plan {
 public:
  explicit Plan(const PlanOptions& options);

  std::uint64_t global_batch() const { return batch_size_ * options_.shard.replicas; }
  /// How many steps the epoch has from `position` on. The same for all replicas.
  std::uint64_t steps(std::uint64_t position = 0) const;
  /// `position` must have a step.
  Task task(std::uint64_t epoch, std::uint64_t position) const;

 private:
  PlanOptions options_;
  std::uint64_t batch_size_;
};

}  // namespace rankwise::data
