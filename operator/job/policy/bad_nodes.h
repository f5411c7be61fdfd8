#pragma once

#include <string>
#include <vector>

#include "job/pod_view.h"
#include "job/status.h"

/// The Kubernetes nodes that a job would rather not be on, and those that it leaves.
namespace rankwise::job {

void blame_node(Status& status, const std::string& node_name);
/// Those on which the job has failed repeatedly, or that have a notice. Only a preference.
std::vector<std::string> nodes_to_avoid(const Status& status);

/// Each once, in order.
std::vector<std::string> machines_avoided_for(const Status& status, std::string_view reason);
/// Why the pod should leave its machine, by the most pressing reason. Both may be null.
const AvoidedNode* avoided_node_of(const Status& status, const PodView* pod);
/// Continues "node-3, which ...".
std::string describe(const AvoidedNode& node);
/// The last thing that a failed check wrote, and how it ended.
std::string gist_of_check(std::string_view output);

}  // namespace rankwise::job
