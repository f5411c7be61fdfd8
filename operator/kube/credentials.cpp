#include "kube/credentials.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/errors.h"
#include "base/fd.h"
#include "base/process.h"
#include "base/strformat.h"
#include "base/timestamp.h"
#include "kube/files.h"
#include "kube/json.h"

namespace rankwise::kube {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxCredentialBytes = std::size_t{1} << 20;

bool is_interactive(const ExecPlugin& plugin) {
  const bool terminal = ::isatty(STDIN_FILENO) == 1;
  if (plugin.interactive_mode == "Always" && !terminal) {
    throw ConfigError("it needs a terminal (interactiveMode: Always)");
  }
  return terminal && plugin.interactive_mode != "Never";
}

pid_t start_plugin(const ExecPlugin& plugin, const Fd& output) {
  const bool interactive = is_interactive(plugin);
  Json spec{{"interactive", interactive}};
  if (!plugin.cluster_info.empty()) spec.set("cluster", Json::parse(plugin.cluster_info));
  SpawnOptions options{.arguments = plugin.command, .environment = plugin.environment};
  options.environment["KUBERNETES_EXEC_INFO"] =
      Json{{"apiVersion", plugin.api_version}, {"kind", "ExecCredential"}, {"spec", spec}}.dump();
  const Fd nothing(::open("/dev/null", O_RDONLY | O_CLOEXEC));
  options.descriptors[STDOUT_FILENO] = output.get();
  if (!interactive) options.descriptors[STDIN_FILENO] = nothing.get();
  try {
    return spawn(options);
  } catch (const SystemError& error) {
    if (plugin.install_hint.empty()) throw;
    throw ConfigError(strformat("{}\n{}", error.what(), plugin.install_hint));
  }
}

int await_exit(pid_t pid, Deadline deadline) {
  int status = 0;
  while (::waitpid(pid, &status, WNOHANG) == 0) {
    if (Clock::now() >= deadline) throw ConfigError("it did not exit in time");
    sleep_until(Clock::now() + 2ms);
  }
  return status;
}

std::string plugin_output(const ExecPlugin& plugin, Deadline deadline) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("cannot make a pipe");
  const Fd reader(ends[0]);
  const pid_t pid = start_plugin(plugin, Fd(ends[1]));
  std::string output;
  int status = 0;
  try {
    output = read_all(reader.get(), "its output", kMaxCredentialBytes, deadline);
    status = await_exit(pid, deadline);
  } catch (const Error&) {
    ::kill(pid, SIGKILL);
    await_exit(pid, kNoDeadline);
    throw;
  }
  if (status != 0) throw ConfigError("it " + describe_exit(status));
  return output;
}

Json parse_quietly(const std::string& output) {
  try {
    return Json::parse(output);
  } catch (const ConfigError&) {
    throw ConfigError("its output is not JSON");  // The parser's message could quote a secret.
  }
}

Credentials run_plugin(const ExecPlugin& plugin, Deadline deadline) try {
  const Json answer = parse_quietly(plugin_output(plugin, deadline));
  if (text_at(answer, "kind") != "ExecCredential" ||
      text_at(answer, "apiVersion") != plugin.api_version) {
    throw ConfigError("it did not print an ExecCredential of " + plugin.api_version);
  }
  const Json& status = member(answer, "status");
  Credentials credentials{text_at(status, "token"), text_at(status, "clientCertificateData"),
                          text_at(status, "clientKeyData")};
  if (credentials.client_certificate.empty() != credentials.client_key.empty() ||
      (credentials.token.empty() && credentials.client_key.empty())) {
    throw ConfigError("it gave neither a token nor a certificate with its key");
  }
  // Go's zero time, in the year 1, means no expiry.
  const std::string time = text_at(status, "expirationTimestamp");
  if (!member(status, "expirationTimestamp").is_null() && !time.starts_with("0001-01-01T")) {
    const auto expiry = parse_time(time);
    if (!expiry) throw ConfigError("its expirationTimestamp is not an RFC 3339 time");
    credentials.expiry = deadline_after(*expiry - std::chrono::system_clock::now());
  }
  return credentials;
} catch (const Error& error) {
  throw ConfigError(
      strformat("the credential plugin {} failed: {}", plugin.command.front(), error.what()));
}

}  // namespace

Credentials fetch_credentials(const ClusterConfig& config, Clock::duration plugin_timeout) {
  Credentials credentials{config.token, config.endpoint.client_certificate,
                          config.endpoint.client_key};
  if (!config.token_file.empty()) {
    credentials.token = trimmed(read_file(config.token_file, kMaxCredentialBytes));
    if (credentials.token.empty()) throw ConfigError(config.token_file + " holds no token");
    credentials.expiry = Clock::now() + config.token_reload_period;
  } else if (config.exec && credentials.token.empty() && credentials.client_key.empty()) {
    credentials = run_plugin(*config.exec, Clock::now() + plugin_timeout);
  }
  if (std::ranges::any_of(credentials.token, [](unsigned char c) { return c < ' '; })) {
    throw ConfigError("the token holds a line break or another control character");
  }
  return credentials;
}

}  // namespace rankwise::kube
