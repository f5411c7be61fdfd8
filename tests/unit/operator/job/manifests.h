#pragma once

#include <string>
#include <string_view>

#include "job/json.h"

namespace rankwise::job {

/// `target` with a JSON merge patch applied.
Json patched(Json target, const Json& patch);

/// The job "llama" that runs `python train.py`, with a merge patch for its spec and one for its
/// only container.
Json manifest(std::string_view spec = "{}", std::string_view container = "{}");

/// A file in data/.
Json read_data(const std::string& name);

}  // namespace rankwise::job
