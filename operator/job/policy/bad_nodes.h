#pragma once

#include <string>
#include <vector>

#include "job/status.h"

/// New pods avoid Kubernetes nodes on which the job has failed repeatedly.
namespace rankwise::job {

void blame_node(Status& status, const std::string& node_name);
std::vector<std::string> nodes_to_avoid(const Status& status);

}  // namespace rankwise::job
