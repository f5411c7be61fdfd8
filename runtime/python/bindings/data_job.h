#pragma once

#include <atomic>
#include <optional>
#include <unordered_map>

#include "bindings.h"
#include "data/workers/task.h"
#include "rankwise/batch.h"

namespace rankwise::python {

/// A task as Python's producer sees it, with the arrays of its batch. Valid during that call only.
class Job {
 public:
  Job(const data::Task& task, std::atomic<std::uint64_t>& current_sample, ArrayWriter& batch)
      : task_(task), current_sample_(current_sample), batch_(batch) {}

  const data::Task& task() const { return task_; }

  /// Appends `dataset[key]` to `samples` for each key, with the generators seeded by its draw.
  void get_samples(nb::handle dataset, const nb::list& keys,
                   const std::vector<std::uint64_t>& draws, nb::handle generators,
                   nb::list samples);

  /// Adds an array for Python to fill.
  nb::object allocate(std::size_t size);
  /// Adds the bytes of `rows` end to end. None unless all are contiguous and of one type and shape.
  nb::object stack(const nb::list& rows);
  /// The number of an array with these bytes: the one that they already are, or else a copy.
  std::size_t store(nb::handle contiguous);

 private:
  const data::Task& task_;
  std::atomic<std::uint64_t>& current_sample_;
  ArrayWriter& batch_;
  std::unordered_map<const void*, std::size_t> allocated_;
};

}  // namespace rankwise::python
