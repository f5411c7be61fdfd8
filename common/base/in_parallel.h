#pragma once

#include <cstddef>
#include <functional>

namespace rankwise {

/// Calls `work` with 0 to `count` - 1 on up to `threads` threads, the caller's among them. After an
/// exception no further call begins, and it is thrown here once the others have ended.
void in_parallel(std::size_t count, int threads, const std::function<void(std::size_t)>& work);

}  // namespace rankwise
