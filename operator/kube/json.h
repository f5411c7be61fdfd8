#pragma once

#include <string>
#include <string_view>

#include "base/json_path.h"

namespace rankwise::kube {

/// Reads the server's JSON, leaving out `metadata.managedFields`, which is half of most objects.
/// Throws ConfigError.
Json parse_object(std::string_view text);

bool is_json(std::string_view text);

}  // namespace rankwise::kube
