#pragma once

#include <string>
#include <vector>

#include "kube/cluster_config.h"

namespace rankwise::kube {

/// Merges the files as kubectl does: the first to name an entry or a current context wins, and
/// paths are relative to the file that holds them. An empty name means the current one.
ClusterConfig read_kubeconfig(const std::vector<std::string>& paths,
                              const std::string& context_name, const Environment& environment);

}  // namespace rankwise::kube
