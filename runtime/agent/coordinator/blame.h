#pragma once

#include <vector>

#include "agent/messages.h"

/// Which rank to name, given how every rank of an attempt ended. `ranks` must not be empty.
namespace rankwise::agent {

/// The first to fail by its own fault, whichever exited first.
RankEnd root_cause_of_failure(const std::vector<RankEnd>& ranks);

/// The one that the others were waiting for.
RankEnd root_cause_of_hang(const std::vector<RankEnd>& ranks);

}  // namespace rankwise::agent
