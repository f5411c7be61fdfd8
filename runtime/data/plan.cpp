#include "data/plan.h"

#include <algorithm>

#include "data/limits.h"
#include "data/mix.h"
#include "data/permutation.h"
#include "rankwise/process_state.h"
#include "rankwise/topology.h"

namespace rankwise::data {

Shard Shard::of_this_rank() {
  const ProcessState state;
  return {state.topology().replica(state.rank()), state.topology().replicas()};
}

Plan::Plan(const PlanOptions& options)
    : options_(options),
      batch_size_(
          require_between<std::int64_t>("batch_size", options.batch_size, 1, kMaxBatchSize)) {
  require_between<std::uint64_t>("the dataset's length", options.dataset_size, 0, kMaxCount);
}

std::uint64_t Plan::steps(std::uint64_t position) const {
  const std::uint64_t left = options_.dataset_size - std::min(position, options_.dataset_size);
  return (options_.drop_last ? left : left + global_batch() - 1) / global_batch();
}

Task Plan::task(std::uint64_t epoch, std::uint64_t position) const {
  const std::uint64_t size = options_.dataset_size;
  const std::uint64_t first = position + batch_size_ * options_.shard.replica;
  Task task{.seed = options_.seed,
            .epoch = epoch,
            .valid = std::min(batch_size_, size - std::min(first, size)),
            .position = position};
  task.indices.resize(options_.shard.replicas == 1 ? task.valid : batch_size_);
  const Permutation order(size, combine(options_.seed, epoch));
  for (std::size_t i = 0; i < task.indices.size(); ++i) {
    const std::uint64_t wrapped = (first + i) % size;
    task.indices[i] = options_.shuffle ? order(wrapped) : wrapped;
  }
  return task;
}

}  // namespace rankwise::data
