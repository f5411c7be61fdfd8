#pragma once

#include "cli/cluster/connection.h"
#include "cli/cluster/pod_view.h"

namespace rankwise::cli {

/// The command line that runs `command` in a pod's training container, as the same user of the same
/// cluster. kubectl speaks the streaming protocols, and whoever has its plugin has it.
std::vector<std::string> kubectl_exec(const CommonOptions& common, const Connection& connection,
                                      const PodView& pod, const std::vector<std::string>& flags,
                                      const std::vector<std::string>& command);

}  // namespace rankwise::cli
