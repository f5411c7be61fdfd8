#pragma once

#include <string_view>

#include "base/environment.h"

/// What the agent knows about JAX.
namespace rankwise::agent {

/// From the variables that a rank has already. Those that the user has set stay.
void add_jax_rank_variables(Environment& environment, const Environment& users, int nproc_per_node);

/// Whether a process wrote this because another had failed.
bool is_jax_peer_error(std::string_view text);

}  // namespace rankwise::agent
