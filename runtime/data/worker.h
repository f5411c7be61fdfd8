#pragma once

#include <functional>
#include <memory>

#include "data/producer.h"

namespace rankwise::data {

/// Constructs the producer of a Recipe::foreign, for worker `index` of `count`.
using ForeignOpener =
    std::function<std::unique_ptr<Producer>(const Fd& memory, int index, int count)>;

/// A worker's first act. From here on it outlasts SIGTERM and SIGINT, and ends with its parent.
void become_worker();
bool is_worker();

/// The rest of a worker's life: it makes batches for its parent's loaders.
[[noreturn]] void serve_batches(const ForeignOpener& open_foreign);

}  // namespace rankwise::data
