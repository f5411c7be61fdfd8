#pragma once

namespace rankwise {

/// Call this first in `main`. Loader workers and spawned ranks execute the same program again, and
/// in them it never returns.
void init(int argc, char** argv);

}  // namespace rankwise
