#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/terminal.h"

namespace rankwise::cli {

/// The choice that `word` is most likely a slip for; empty if none is close.
std::string closest(std::string_view word, const std::vector<std::string>& choices);

/// What the author of the unknown field `name` in the object at `parent` may have meant, or empty.
/// `root` and `here` are the schemas of the job and of that object.
std::string suggest_field(const std::string& name, const std::string& parent, const Json& root,
                          const Json& here);

}  // namespace rankwise::cli
