#include <algorithm>
#include <cctype>

#include "agent/launch.h"
#include "agent/process/rank_environment.h"
#include "base/strformat.h"
#include "protocol/variables.h"
#include "rankwise/error.h"

namespace rankwise::agent {
namespace {

constexpr int kMaxPort = 65535;
constexpr int kMaxCount = 100'000'000;
constexpr double kMaxSeconds = 1e9;
constexpr std::size_t kMaxNameBytes = 255;

void check_range(std::string_view name, double value, double min, double max) {
  if (value >= min && value <= max) return;
  throw ConfigError(
      strformat("{} must be from {:.10g} to {:.10g}, got {:.10g}", name, min, max, value));
}

void check_seconds(std::string_view name, std::optional<Seconds> value, double min) {
  if (value) check_range(strformat("{}, in seconds,", name), value->count(), min, kMaxSeconds);
}

void check_name(std::string_view name, const std::string& text) {
  const bool is_printable = std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
  if (text.size() <= kMaxNameBytes && is_printable) return;
  throw ConfigError(strformat("{} must be at most {} printable characters", name, kMaxNameBytes));
}

bool is_module_name(const std::string& name) {
  return !name.empty() && !name.starts_with('.') && std::ranges::all_of(name, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '.' || c >= 0x80;
  });
}

void check_shape(const LaunchOptions& options) {
  check_range("nproc_per_node", options.nproc_per_node, 1, kMaxProcessesPerNode);
  check_range("nnodes", options.nnodes, 1, kMaxNodes);
  check_range(strformat("with {} nodes, node_rank", options.nnodes), options.node_rank, 0,
              options.nnodes - 1);
  if (options.master_addr.empty()) throw ConfigError("master_addr is empty");
  check_name("master_addr", options.master_addr);
  check_range("master_port", master_port_of(options), 1, kMaxPort);
  if (options.in_pod || (options.nnodes > 1 && options.agent_port)) {
    check_range("the agent's port (RANKWISE_AGENT_PORT, else master_port - 1)",
                agent_port_of(options), 1, kMaxPort);
    if (agent_port_of(options) == master_port_of(options)) {
      throw ConfigError("RANKWISE_AGENT_PORT must differ from master_port, which the ranks use");
    }
  }
  check_name("RANKWISE_TOKEN", options.token);
}

void check_recovery(const LaunchOptions& options) {
  check_range("max_restarts", options.restart.limit, 0, kMaxCount);
  check_range("the restarts so far", options.restart.already_charged, 0, kMaxCount);
  check_range("the first attempt", options.first_attempt, 0, kMaxCount);
  for (const int code : options.restart.fatal_exit_codes) {
    check_range("a fatal exit code", code, 1, 255);
  }
  for (const std::string& module : options.preload) {
    if (is_module_name(module)) continue;
    throw ConfigError(strformat("preload takes names of Python modules, got \"{:.80}\"", module));
  }
  check_range("non_finite_steps", options.restart.non_finite_steps.value_or(1), 1, INT32_MAX);
  check_seconds("hang_timeout", options.restart.hang_timeout, 0.1);
  check_seconds("max_backoff", options.restart.max_backoff, 0);
  check_seconds("timeout", options.timeout, 0.001);
  check_seconds("join_timeout", options.join_timeout, 0.1);
  check_seconds("RANKWISE_PEER_TIMEOUT", options.peer_timeout, 1);
  check_seconds("grace_period", options.grace_period, 0);
}

std::optional<int> integer_variable(const char* name, int min, int max) {
  const std::string text = get_variable(name).value_or("");
  if (text.empty()) return std::nullopt;
  return static_cast<int>(parse_integer(name, text, min, max));
}

}  // namespace

void read_launch_variables(LaunchOptions& options) {
  options.token = get_variable(protocol::kToken).value_or(options.token);
  options.cache_folder = get_variable(protocol::kCacheDir).value_or("");
  if (const auto port = integer_variable(protocol::kAgentPort, 1, kMaxPort)) {
    options.agent_port = port;
  }
  if (const auto attempt = integer_variable(protocol::kAttempt, 0, kMaxCount)) {
    options.first_attempt = *attempt;
  }
  if (const auto seconds = integer_variable(protocol::kPeerTimeout, 1, kMaxCount)) {
    options.peer_timeout = Seconds(*seconds);
  }
}

void check_options(const LaunchOptions& options) {
  if (options.command.empty()) throw ConfigError("there is no command to run");
  check_shape(options);
  check_recovery(options);
  check_name("the role", options.role);
  check_name("the run id", options.run_id);
  for (const auto& [name, value] : options.environment) {
    if (name.empty() || name.find_first_of(std::string("=\0", 2)) != std::string::npos ||
        value.find('\0') != std::string::npos) {
      throw ConfigError(strformat("\"{:.80}\" cannot be set as an environment variable", name));
    }
  }
}

}  // namespace rankwise::agent
