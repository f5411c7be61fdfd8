#pragma once

#include <vector>

namespace rankwise {

/// Those that an elastic job may come to have. Empty for any other job.
std::vector<int> possible_world_sizes();

}  // namespace rankwise
