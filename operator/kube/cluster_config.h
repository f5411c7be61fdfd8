#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "base/environment.h"
#include "kube/transport.h"

namespace rankwise::kube {

/// A program that prints an ExecCredential.
struct ExecPlugin {
  std::string api_version;
  std::vector<std::string> command;
  Environment environment;
  /// The JSON of `spec.cluster`, for a plugin that asks for it.
  std::string cluster_info;
  /// Never, IfAvailable or Always.
  std::string interactive_mode = "IfAvailable";
  std::string install_hint;
};

/// How to reach a cluster, and as whom.
struct ClusterConfig {
  Endpoint endpoint;
  /// The context's namespace, or the pod's own.
  std::string default_namespace = "default";
  std::string token;
  /// Read again every `token_reload_period` and after a 401. Wins over `token`.
  std::string token_file;
  std::chrono::seconds token_reload_period{60};
  std::optional<ExecPlugin> exec;
  /// The user to act as (a kubeconfig's `as`).
  std::string impersonate;
};

/// kubectl's flags of the same names.
struct ConfigOptions {
  std::string kubeconfig;
  std::string context;
};

/// From the first of: `options.kubeconfig`, the files of KUBECONFIG merged, ~/.kube/config, and the
/// pod's service account. Throws ConfigError, naming the file and the entry at fault.
ClusterConfig load_cluster_config(const ConfigOptions& options = {},
                                  const Environment& environment = current_environment());

/// The contexts of those kubeconfig files.
std::vector<std::string> context_names(const ConfigOptions& options,
                                       const Environment& environment = current_environment());

/// From a service account's folder and the KUBERNETES_SERVICE_* variables.
ClusterConfig in_cluster_config(const std::string& folder, const Environment& environment);

}  // namespace rankwise::kube
