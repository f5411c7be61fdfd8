#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/environment.h"

namespace rankwise::cli {

struct ProgramResult {
  int exit_code = 0;
  std::string out, err;

  /// The last line of its errors, or else how it ended.
  std::string complaint() const;
};

/// Runs a program on PATH to its end. Throws Error if it cannot start.
ProgramResult run_program(const std::vector<std::string>& arguments, std::string_view input = {},
                          const Environment& environment = current_environment());

}  // namespace rankwise::cli
