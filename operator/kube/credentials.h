#pragma once

#include <string>

#include "base/wait.h"
#include "kube/cluster_config.h"

namespace rankwise::kube {

struct Credentials {
  std::string token;
  std::string client_certificate;
  std::string client_key;
  /// When to fetch them again.
  Deadline expiry = kNoDeadline;
};

/// Reads the token file or runs the exec plugin, if there is one. Throws ConfigError.
/// The default timeout is long enough to log in through a browser.
Credentials fetch_credentials(const ClusterConfig& config,
                              Clock::duration plugin_timeout = std::chrono::minutes(5));

}  // namespace rankwise::kube
