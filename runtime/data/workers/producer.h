#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "base/fd.h"
#include "data/sources/file_marks.h"
#include "data/workers/task.h"
#include "rankwise/dataset.h"

namespace rankwise::data {

/// Makes batches, in a worker or in the consumer: a native dataset, or one of another language.
class Producer {
 public:
  virtual ~Producer() = default;
  /// Keeps `current_sample` up to date, and throws a DataError that names the sample.
  virtual void produce(const Task& task, std::atomic<std::uint64_t>& current_sample,
                       ArrayWriter& batch) = 0;
};

/// What a worker constructs a producer from: one of the two members.
struct Recipe {
  /// From `native_recipe`.
  std::string native;
  /// Shared memory that holds another language's dataset.
  Fd foreign;
};

struct OpenedDataset {
  std::shared_ptr<const DatasetReader> reader;
  sources::FileMarks files;

  static OpenedDataset open(const Dataset& dataset);
  /// In a worker: throws DataError unless the trainer found the same.
  void require_same(std::uint64_t size, const sources::FileMarks& marks) const;
};

Recipe native_recipe(const Dataset& dataset, const OpenedDataset& opened,
                     const std::optional<Collate>& collate);
std::unique_ptr<Producer> open_native(const Recipe& recipe);
std::unique_ptr<Producer> native_producer(std::shared_ptr<const DatasetReader> reader,
                                          CollateFunction collate);

}  // namespace rankwise::data
