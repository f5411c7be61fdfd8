#pragma once

#include <functional>
#include <memory>

#include "data/workers/commands.h"
#include "data/workers/producer.h"

namespace rankwise::data {

/// Constructs the producer of a Recipe::foreign, for worker `index` of `count`.
using ForeignOpener =
    std::function<std::unique_ptr<Producer>(const Fd& memory, int index, int count)>;

bool is_worker();

/// A worker's whole life: it makes batches for its consumer's loaders, outlasts SIGTERM and SIGINT,
/// and ends with that process.
[[noreturn]] void serve_batches(const WorkerEnds& ends, const ForeignOpener& open_foreign);

}  // namespace rankwise::data
