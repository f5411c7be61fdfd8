#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "rankwise/config.h"

namespace rankwise::sources {

/// Each file takes a mapping, and Linux allows a process 65,530 by default.
inline constexpr std::size_t kMaxFiles = 32768;

/// The files that a path, or a list of paths, names. `{a,b}` and `{000..127}` expand in the order
/// written, and the matches of `*`, `?` and `[...]` are sorted by their bytes, so every rank sees
/// one order. A path that exists is taken as it is. A pattern that matches nothing is a DataError.
std::vector<std::string> expand_paths(const Config& paths);

}  // namespace rankwise::sources
