#pragma once

#include <string_view>

#include "base/environment.h"
#include "rankwise/process_state.h"
#include "rankwise/topology.h"
#include "state/identity.h"
#include "store/endpoint.h"
#include "store/handshake.h"

namespace rankwise {

enum class Backend { automatic, gloo, nccl };

/// These throw a ConfigError that names `what`.
Backend parse_backend(std::string_view what, std::string_view name);
Seconds checked_timeout(std::string_view what, Seconds timeout);

/// All that the process state takes from the environment.
struct Settings {
  Identity identity;
  int attempt = 0;
  Topology topology;
  Backend backend = Backend::automatic;
  Seconds timeout = std::chrono::minutes(30);
  store::Endpoint endpoint;
  store::Credentials credentials;
};

/// Throws ConfigError.
Settings read_settings(const Environment& environment);

}  // namespace rankwise
