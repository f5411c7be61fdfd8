#pragma once

#include <nccl.h>

namespace rankwise::comm {

/// NCCL is loaded on first use, so that one program runs with and without it. Throws ConfigError if
/// it is missing or too old.
void* nccl_function(const char* name);

/// Throws PeerError for a fault of the network or of another rank, and Error for any other.
void check_nccl(ncclResult_t result, const char* what);

}  // namespace rankwise::comm

/// The named function, with the type that nccl.h gives it.
#define RANKWISE_NCCL(name) \
  (reinterpret_cast<decltype(&(name))>(::rankwise::comm::nccl_function(#name)))
