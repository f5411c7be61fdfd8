#pragma once

#include <string>
#include <vector>

#include "cli/convert/draft.h"

namespace rankwise::cli {

/// Turns the fixed values of launchers' own flags into the job's variables, so that they stay right
/// when it is scaled. Sets the draft's process count from them.
void adapt_launcher_flags(std::vector<std::string>& line, const std::string& field, Draft& draft);

/// Above 0.
std::optional<int> literal_count(const std::string& text);

}  // namespace rankwise::cli
