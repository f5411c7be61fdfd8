#pragma once

#include <functional>
#include <stop_token>

#include "cli/cluster/log_lines.h"

namespace rankwise::cli {

using LineSink = std::function<void(LogLine)>;

/// Runs `read(0)` to `read(count - 1)` on threads, and hands their lines to `each` in order of
/// time, on this thread. Each reader may run only a little ahead, so logs of any size fit. A reader
/// must throw nothing but the kube::Stopped that its sink may throw.
void merge_by_time(
    std::size_t count,
    const std::function<void(std::size_t, const LineSink&, const std::stop_token&)>& read,
    const std::function<void(std::size_t, const LogLine&)>& each);

}  // namespace rankwise::cli
