#include "kube/kubeconfig.h"

#include <map>
#include <set>

#include "base/strformat.h"
#include "kube/files.h"
#include "kube/http/url.h"
#include "kube/kubeconfig_entry.h"
#include "kube/proxy.h"

namespace rankwise::kube {
namespace {

using Entry = KubeconfigEntry;

/// The clusters, users or contexts of all files, by name.
class Section {
 public:
  Section(const std::vector<Entry>& files, std::string kind) : kind_(std::move(kind)) {
    for (const Entry& file : files) {
      std::set<std::string> names;
      for (const Entry& item : file.children(kind_ + "s")) {
        const std::string name = item.text("name");
        if (!names.insert(name).second) item.fail("name", strformat("'{}' is given twice", name));
        entries_.try_emplace(name, item.child(kind_));
      }
    }
  }

  /// The entry that `key` of `referrer` names.
  const Entry& named_by(const Entry& referrer, std::string_view key) const {
    const auto found = entries_.find(referrer.text(key));
    if (found == entries_.end()) referrer.fail(key, missing(referrer.text(key)));
    return found->second;
  }

  const Entry& at(const std::string& name) const {
    if (!entries_.contains(name)) throw ConfigError(missing(name));
    return entries_.at(name);
  }

 private:
  std::string missing(const std::string& name) const {
    std::string known;
    for (const auto& entry : entries_) known += (known.empty() ? "" : ", ") + entry.first;
    return strformat("the kubeconfig has no {} '{}' (it has: {})", kind_, name,
                     known.empty() ? "none" : known);
  }

  std::string kind_;
  std::map<std::string, Entry> entries_;
};

Endpoint read_cluster(const Entry& cluster, const Environment& environment) {
  Endpoint endpoint{
      .server = cluster.text("server"),
      .certificate_authority = cluster.data_or_file("certificate-authority"),
      .tls_server_name = cluster.text("tls-server-name"),
      .insecure_skip_tls_verify = cluster.flag("insecure-skip-tls-verify"),
      .proxy_url = cluster.text("proxy-url"),
  };
  if (endpoint.server.empty()) cluster.fail("server", "is missing");
  if (endpoint.insecure_skip_tls_verify && !endpoint.certificate_authority.empty()) {
    cluster.fail("insecure-skip-tls-verify", "cannot be set beside a certificate authority");
  }
  if (endpoint.server.find("://") == std::string::npos) endpoint.server.insert(0, "https://");
  while (endpoint.server.ends_with('/')) endpoint.server.pop_back();
  try {
    const Url url = Url::parse(endpoint.server);
    if (endpoint.proxy_url.empty()) endpoint.proxy_url = proxy_for(url, environment);
  } catch (const ConfigError& error) {
    cluster.fail("server", error.what());
  }
  return endpoint;
}

std::string cluster_info(const Entry& cluster, const Endpoint& endpoint) {
  Json info{{"server", endpoint.server}};
  if (!endpoint.certificate_authority.empty()) {
    info.set("certificate-authority-data", encode_base64(endpoint.certificate_authority));
  }
  for (const char* key : {"tls-server-name", "insecure-skip-tls-verify", "proxy-url"}) {
    if (cluster.has(key)) info.set(key, cluster.value()[key]);
  }
  for (const Entry& extension : cluster.children("extensions")) {
    if (extension.text("name") != "client.authentication.k8s.io/exec") continue;
    info.set("config", member(extension.value(), "extension"));
  }
  return info.dump();
}

ExecPlugin read_exec(const Entry& exec, const Environment& environment) {
  ExecPlugin plugin{.api_version = exec.text("apiVersion"),
                    .command = exec.texts("args"),
                    .environment = environment,
                    .install_hint = exec.text("installHint")};
  if (plugin.api_version != "client.authentication.k8s.io/v1" &&
      plugin.api_version != "client.authentication.k8s.io/v1beta1") {
    exec.fail("apiVersion", "must be client.authentication.k8s.io/v1 or v1beta1");
  }
  const std::string program = exec.text("command");
  if (program.empty()) exec.fail("command", "is missing");
  const bool on_path = program.find('/') == program.npos;
  plugin.command.insert(plugin.command.begin(), on_path ? program : exec.path("command"));
  for (const Entry& variable : exec.children("env")) {
    plugin.environment[variable.text("name")] = variable.text("value");
  }
  if (const std::string mode = exec.text("interactiveMode"); !mode.empty()) {
    if (mode != "Never" && mode != "IfAvailable" && mode != "Always") {
      exec.fail("interactiveMode", "must be Never, IfAvailable or Always");
    }
    plugin.interactive_mode = mode;
  }
  return plugin;
}

void read_user(const Entry& user, const Entry& cluster, const Environment& environment,
               ClusterConfig& config) {
  for (const char* key : {"auth-provider", "username", "as-groups", "as-uid", "as-user-extra"}) {
    if (user.has(key)) user.fail(key, "is not supported; use a token, a certificate or exec");
  }
  config.endpoint.client_certificate = user.data_or_file("client-certificate");
  config.endpoint.client_key = user.data_or_file("client-key");
  if (config.endpoint.client_certificate.empty() != config.endpoint.client_key.empty()) {
    user.fail("client-key", "and client-certificate must be given together");
  }
  config.token = trimmed(user.text("token"));
  config.token_file = user.path("tokenFile");
  config.impersonate = user.text("as");
  if (!user.has("exec")) return;
  config.exec = read_exec(user.child("exec"), environment);
  if (user.child("exec").flag("provideClusterInfo")) {
    config.exec->cluster_info = cluster_info(cluster, config.endpoint);
  }
}

const Entry& current_context(const std::vector<Entry>& files, const Section& contexts) {
  for (const Entry& file : files) {
    if (!file.text("current-context").empty()) return contexts.named_by(file, "current-context");
  }
  files.front().fail("current-context", "is not set; pass --context");
}

}  // namespace

ClusterConfig read_kubeconfig(const std::vector<std::string>& paths,
                              const std::string& context_name, const Environment& environment) {
  std::vector<Entry> files;
  files.reserve(paths.size());
  for (const std::string& path : paths) files.push_back(Entry::read(path));
  const Section contexts(files, "context");
  const Section clusters(files, "cluster");
  const Section users(files, "user");
  const Entry& context =
      context_name.empty() ? current_context(files, contexts) : contexts.at(context_name);
  const Entry& cluster = clusters.named_by(context, "cluster");
  ClusterConfig config{.endpoint = read_cluster(cluster, environment)};
  if (const auto ns = context.text("namespace"); !ns.empty()) config.default_namespace = ns;
  // Like kubectl, send no credentials over plain HTTP.
  if (!context.text("user").empty() && config.endpoint.server.starts_with("https:")) {
    read_user(users.named_by(context, "user"), cluster, environment, config);
  }
  return config;
}

}  // namespace rankwise::kube
