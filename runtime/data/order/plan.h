#pragma once

#include <cstdint>
#include <optional>

#include "data/workers/task.h"

namespace rankwise::data {

struct Shard {
  int replica = 0;
  int replicas = 1;

  /// This rank's, from the ProcessState.
  static Shard of_this_rank();
};

/// Throws ConfigError unless such a step can be made at every size that an elastic job may take.
void check_at_other_sizes(std::int64_t batch_size, std::int64_t global_batch_size);

struct PlanOptions {
  std::uint64_t dataset_size = 0;
  std::int64_t batch_size = 1;
  std::optional<std::int64_t> global_batch_size;
  bool shuffle = false;
  bool drop_last = false;
  /// Wraps around to fill the last batches, for a caller that gathers them and drops the excess.
  bool fills_batches = false;
  Shard shard;
};

/// Which samples one replica takes at any position of any epoch. Immutable.
class Plan {
 public:
  explicit Plan(const PlanOptions& options);

  std::uint64_t accumulation() const { return step_size_ / round_size_; }
  /// In a whole epoch. Rounds are the same for all replicas.
  std::uint64_t rounds() const;
  /// Nothing if the epoch has no more.
  std::optional<Round> round_at(std::uint64_t position) const;
  std::optional<Round> after(const Round& round) const;
  Task task(std::uint64_t seed, std::uint64_t epoch, const Round& round) const;

 private:
  Round short_round(std::uint64_t position, std::uint64_t rounds) const;

  PlanOptions options_;
  std::uint64_t round_size_;
  std::uint64_t step_size_;
};

}  // namespace rankwise::data
