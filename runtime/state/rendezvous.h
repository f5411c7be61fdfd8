#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "rankwise/process_state.h"

/// What the rest of the runtime needs from the process state, beyond its public face.
namespace rankwise {

/// Gives each of `members` (world ranks, listed alike by all of them) the bytes of every member, in
/// that order. Other ranks take no part. Calls with the same members are matched in order, and
/// `purpose` must agree. Throws as the collectives of ProcessState do.
std::vector<std::string> exchange(std::string_view purpose, const std::vector<int>& members,
                                  std::string_view bytes, Seconds timeout);

/// The numeric address at which other ranks reach this host; 127.0.0.1 in a job of one node.
/// Every rank must call it or a collective at some time, since rank 0 hosts the store.
std::string own_address();

/// Overrides RANKWISE_BACKEND with "auto", "gloo" or "nccl". Throws ConfigError for another name.
void choose_backend(std::string_view backend);

/// Marks this process as a helper of a rank, such as a loader worker: the state still tells the
/// rank, the device is the CPU, and collectives throw instead of posing as the rank.
void mark_as_helper_process();

}  // namespace rankwise
