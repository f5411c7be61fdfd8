#pragma once

#include <string>
#include <vector>

#include "cli/terminal.h"
#include "job/validate.h"

/// Rules of the API server that no CRD spells out. The objects must fit the schema.
namespace rankwise::cli {

std::vector<job::Problem> check_metadata(const Json& metadata);
/// Mistakes in a job's pod template that only creating a pod would show.
std::vector<job::Problem> check_pod(const Json& pod_spec);

}  // namespace rankwise::cli
