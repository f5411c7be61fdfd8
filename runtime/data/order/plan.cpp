#include "data/order/plan.h"

#include <algorithm>

#include "data/limits.h"
#include "data/order/mix.h"
#include "data/order/permutation.h"
#include "rankwise/process_state.h"
#include "rankwise/topology.h"
#include "state/world_sizes.h"

namespace rankwise::data {
namespace {

std::uint64_t divide_up(std::uint64_t count, std::uint64_t size) {
  return (count + size - 1) / size;
}

}  // namespace

Shard Shard::of_this_rank() {
  const ProcessState state;
  return {state.topology().replica(state.rank()), state.topology().replicas()};
}

void check_at_other_sizes(std::int64_t batch_size, std::int64_t global_batch_size) {
  const ProcessState state;
  for (const std::int64_t ranks : possible_world_sizes()) {
    const std::int64_t replicas = ranks * state.topology().replicas() / state.world_size();
    if (global_batch_size % std::max<std::int64_t>(batch_size * replicas, 1) == 0) continue;
    throw ConfigError(
        strformat("global_batch_size is {}, which is no multiple of batch_size {} x {} replicas, "
                  "as this elastic job "
                  "has on {} nodes; change it, or leave that size out of elastic.sizes",
                  global_batch_size, batch_size, replicas, ranks / state.local_world_size()));
  }
}

Plan::Plan(const PlanOptions& options)
    : options_(options),
      round_size_(
          require_between<std::int64_t>("batch_size", options.batch_size, 1, kMaxBatchSize) *
          options.shard.replicas),
      step_size_(round_size_) {
  require_between<std::uint64_t>("the dataset's length", options.dataset_size, 0, kMaxCount);
  if (!options.global_batch_size) return;
  step_size_ = require_between<std::int64_t>("global_batch_size", *options.global_batch_size, 1,
                                             kMaxBatchSize);
  if (step_size_ % round_size_ != 0) {
    throw ConfigError(
        strformat("global_batch_size is {}, which is no multiple of batch_size {} x {} replicas",
                  step_size_, options.batch_size, options.shard.replicas));
  }
}

std::uint64_t Plan::rounds() const {
  const std::uint64_t size = options_.dataset_size;
  if (options_.drop_last) return size / step_size_ * accumulation();
  if (options_.fills_batches) return divide_up(size, round_size_);
  return divide_up(size, step_size_) * accumulation();
}

std::optional<Round> Plan::round_at(std::uint64_t position) const {
  const std::uint64_t size = options_.dataset_size;
  if (position >= size) return std::nullopt;
  // With a global batch size, steps lie where they do at every other size of the job.
  const std::uint64_t step = position - (options_.global_batch_size ? position % step_size_ : 0);
  if (size - step >= step_size_) {
    return Round{position, round_size_ - (position - step) % round_size_};
  }
  if (options_.drop_last) return std::nullopt;
  if (options_.fills_batches) return Round{position, std::min(round_size_, size - position)};
  Round round = short_round(step, accumulation());
  while (round.position + round.samples <= position) round = *after(round);
  return Round{position, round.position + round.samples - position, round.left_in_short_step};
}

std::optional<Round> Plan::after(const Round& round) const {
  const std::uint64_t end = round.position + round.samples;
  if (round.left_in_short_step == 0) return round_at(end);
  if (round.left_in_short_step == 1) return std::nullopt;
  return short_round(end, round.left_in_short_step - 1);
}

// An even share of what is left, but one sample for each replica while there are any.
Round Plan::short_round(std::uint64_t position, std::uint64_t rounds) const {
  const std::uint64_t left = options_.dataset_size - position;
  const auto share = std::max<std::uint64_t>(divide_up(left, rounds), options_.shard.replicas);
  return {position, std::min(left, share), rounds};
}

Task Plan::task(std::uint64_t seed, std::uint64_t epoch, const Round& round) const {
  const std::uint64_t replica = options_.shard.replica, replicas = options_.shard.replicas;
  const bool fills = options_.fills_batches && replicas > 1;
  const std::uint64_t spread = fills ? round_size_ : std::max(round.samples, replicas);
  const std::uint64_t first = replica * (spread / replicas) + std::min(replica, spread % replicas);
  Task task{.seed = seed, .epoch = epoch, .round = round};
  task.indices.resize(spread / replicas + (replica < spread % replicas ? 1 : 0));
  task.valid = std::min(task.indices.size(), round.samples - std::min(first, round.samples));
  const Permutation order(options_.dataset_size, combine(seed, epoch));
  for (std::size_t i = 0; i < task.indices.size(); ++i) {
    const std::uint64_t wrapped = (round.position + first + i) % options_.dataset_size;
    task.indices[i] = options_.shuffle ? order(wrapped) : wrapped;
  }
  return task;
}

}  // namespace rankwise::data
