#pragma once

#include <cstddef>
#include <functional>

namespace rankwise::kube {

/// Calls `task(0)` to `task(count - 1)` with 1, then 2, 4, ... and at most `parallelism` in flight,
/// so that a server that refuses them all is asked once. After a task throws, no other starts, and
/// the first exception is thrown again when those in flight have ended.
void run_in_growing_batches(std::size_t count, std::size_t parallelism,
                            const std::function<void(std::size_t)>& task);

}  // namespace rankwise::kube
