#pragma once

#include <functional>
#include <memory>

#include "data/producer.h"

namespace rankwise::data {

/// Constructs the producer of a Recipe::foreign, for worker `index` of `count`.
using ForeignOpener =
    std::function<std::unique_ptr<Producer>(const Fd& memory, int index, int count)>;

/// The life of a worker process: it serves its parent's loaders, and ends when the parent does.
[[noreturn]] void serve_batches(const ForeignOpener& open_foreign);

}  // namespace rankwise::data
