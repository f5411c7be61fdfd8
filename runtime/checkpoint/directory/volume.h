#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "storage/storage.h"

namespace rankwise::checkpoint {

/// Where `folder` lies, if that dies with the pod. `mountinfo` is as in /proc/self/mountinfo, and
/// `listed` as in RANKWISE_EPHEMERAL_MOUNTS.
std::optional<std::string> ephemeral_place(const storage::Path& folder,
                                           const std::string& mountinfo, const std::string& listed);

/// In the pod of a TrainingJob, throws ConfigError if the folder dies with it.
void require_lasting(const storage::Path& folder);

}  // namespace rankwise::checkpoint
