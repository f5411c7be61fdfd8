#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "data/workers/producer.h"

namespace rankwise::data {

class Pool;

/// Turns tasks into batches, first in, first out. For one thread at a time.
class Pipeline {
 public:
  virtual ~Pipeline() = default;

  /// How many tasks have been submitted and not taken.
  virtual std::size_t size() const = 0;
  /// How many it should hold to keep its workers busy.
  virtual std::size_t capacity() const = 0;
  virtual const Task& front() const = 0;

  /// Workers take turns, unless the task needs a certain one.
  virtual void submit(Task task, std::optional<int> worker) = 0;
  /// The first task's batch. The task is removed unless something other than DataError is thrown.
  virtual Batch take() = 0;
  /// What `take` will return, if that is already made.
  virtual std::optional<Batch> peek() = 0;
  /// Forgets every task. Workers skip those that they have not begun.
  virtual void cancel() = 0;
};

struct PipelineOptions {
  /// Tasks per worker. By default it follows the cost of the batches.
  std::optional<int> prefetch_factor;
  std::optional<std::chrono::duration<double>> timeout;

  /// Throws ConfigError.
  void validate() const;
};

/// Makes each batch in `take`.
std::unique_ptr<Pipeline> inline_pipeline(std::unique_ptr<Producer> producer);
std::unique_ptr<Pipeline> worker_pipeline(std::shared_ptr<Pool> pool, Recipe recipe,
                                          const PipelineOptions& options);

}  // namespace rankwise::data
