#pragma once

#include <string>

#include "rankwise/error.h"

namespace rankwise::test {

/// The message of the `E` that `action` throws, for `EXPECT_THAT(..., HasSubstr(...))`.
template <class E = Error, class Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const E& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

}  // namespace rankwise::test
