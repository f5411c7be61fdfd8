#pragma once

#include <string>
#include <string_view>

#include "state/identity.h"
#include "state/variables.h"

namespace rankwise {

/// Whether srun started this process. The script of sbatch and the shell of salloc have many of the
/// same variables, but are one process each.
bool is_slurm_task(const Variables& variables);
Identity read_slurm(Variables& variables);

// These two throw ConfigError for text that Slurm would not write.
/// The first host of a list such as "a-b[08-10,15]c[1-2],d".
std::string first_slurm_host(std::string_view node_list);
/// One node's entry in a list such as "2(x3),1".
int slurm_tasks_on_node(std::string_view tasks_per_node, int node);

}  // namespace rankwise
