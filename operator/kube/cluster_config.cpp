#include "kube/cluster_config.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/strformat.h"
#include "kube/files.h"
#include "kube/kubeconfig.h"
#include "kube/kubeconfig_entry.h"
#include "rankwise/error.h"

namespace rankwise::kube {
namespace {

constexpr const char* kServiceAccount = "/var/run/secrets/kubernetes.io/serviceaccount";
constexpr std::size_t kMaxFileBytes = std::size_t{1} << 20;

std::string variable(const Environment& environment, std::string_view name) {
  const auto found = environment.find(name);
  return found == environment.end() ? "" : found->second;
}

bool exists(const std::string& path) {
  std::error_code error;
  // A file that cannot be examined counts, so that reading it reports why.
  return std::filesystem::exists(path, error) || error;
}

std::vector<std::string> existing_files(std::string_view list) {
  std::vector<std::string> files;
  while (!list.empty()) {
    const std::string path(list.substr(0, list.find(':')));
    list.remove_prefix(std::min(path.size() + 1, list.size()));
    if (!path.empty() && exists(path)) files.push_back(path);
  }
  return files;
}

bool is_in_pod(const Environment& environment) {
  return !variable(environment, "KUBERNETES_SERVICE_HOST").empty();
}

std::vector<std::string> kubeconfig_files(const ConfigOptions& options,
                                          const Environment& environment) {
  if (!options.kubeconfig.empty()) return {options.kubeconfig};
  if (const std::string list = variable(environment, "KUBECONFIG"); !list.empty()) {
    std::vector<std::string> files = existing_files(list);
    if (files.empty()) throw ConfigError("KUBECONFIG names no file that exists: " + list);
    return files;
  }
  const std::string home = variable(environment, "HOME");
  const std::string path = home + "/.kube/config";
  // A pod's user often may not even look into HOME.
  const bool found = is_in_pod(environment) ? ::access(path.c_str(), R_OK) == 0 : exists(path);
  return found && !home.empty() ? std::vector{path} : std::vector<std::string>();
}

}  // namespace

ClusterConfig load_cluster_config(const ConfigOptions& options, const Environment& environment) {
  const std::vector<std::string> files = kubeconfig_files(options, environment);
  if (!files.empty()) return read_kubeconfig(files, options.context, environment);
  if (is_in_pod(environment) && options.context.empty()) {
    return in_cluster_config(kServiceAccount, environment);
  }
  throw ConfigError(
      "no cluster is configured: pass --kubeconfig, set KUBECONFIG, or write ~/.kube/config");
}

std::vector<std::string> context_names(const ConfigOptions& options,
                                       const Environment& environment) {
  std::set<std::string> names;
  for (const std::string& file : kubeconfig_files(options, environment)) {
    for (const auto& context : KubeconfigEntry::read(file).children("contexts"))
      names.insert(context.text("name"));
  }
  return {names.begin(), names.end()};
}

ClusterConfig in_cluster_config(const std::string& folder, const Environment& environment) {
  std::string host = variable(environment, "KUBERNETES_SERVICE_HOST");
  const std::string port = variable(environment, "KUBERNETES_SERVICE_PORT");
  if (host.empty() || port.empty()) {
    throw ConfigError("KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT must be set in a pod");
  }
  // An address needs no DNS, but cpprestsdk cannot connect to one of IPv6.
  if (host.find(':') != host.npos) host = "kubernetes.default.svc";
  return {
      .endpoint = {.server = strformat("https://{}:{}", host, port),
                   .certificate_authority = read_file(folder + "/ca.crt", kMaxFileBytes)},
      .default_namespace = trimmed(read_file(folder + "/namespace", kMaxFileBytes)),
      .token_file = folder + "/token",
  };
}

}  // namespace rankwise::kube
