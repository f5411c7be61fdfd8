#include <limits>

#include "base/strformat.h"
#include "net/socket.h"
#include "parallel/options.h"
#include "protocol/variables.h"

namespace rankwise::parallel {
namespace {

using namespace protocol;

constexpr int kMaxPort = 65535;

void refuse_address(const ParallelOptions& options) {
  if (!options.master_addr && !options.master_port) return;
  throw ConfigError(strformat("give either init_method \"{:.200}\" or master_addr and master_port",
                              *options.init_method));
}

void read_env_method(ParallelOptions& options, const Environment& environment) {
  const auto read = [&](const char* name, std::optional<int>& option, int min, int max) {
    const auto found = environment.find(name);
    if (option || found == environment.end()) return;
    option = static_cast<int>(parse_integer(name, found->second, min, max));
  };
  const auto address = environment.find(kMasterAddr);
  if (address == environment.end()) {
    throw ConfigError(strformat("init_method \"env://\" needs the variable {}", kMasterAddr));
  }
  options.master_addr = address->second;
  read(kMasterPort, options.master_port, 1, kMaxPort);
  read(kNumNodes, options.nnodes, 1, std::numeric_limits<int>::max());
  read(kNodeRank, options.node_rank, 0, std::numeric_limits<int>::max());
}

void read_tcp_method(ParallelOptions& options, std::string_view endpoint) {
  const std::size_t colon = endpoint.rfind(':');
  const std::string_view host = endpoint.substr(0, colon);
  const bool bare_ipv6 = host.find(':') != std::string_view::npos && unbracketed(host) == host;
  if (colon == std::string_view::npos || host.empty() || bare_ipv6) {
    throw ConfigError(
        strformat("init_method must be tcp://HOST:PORT or tcp://[IPV6]:PORT, not "
                  "\"{:.200}\"",
                  *options.init_method));
  }
  options.master_addr = host;
  options.master_port = static_cast<int>(
      parse_integer("the port in init_method", endpoint.substr(colon + 1), 1, kMaxPort));
}

/// Turns `init_method` into the other options, and returns the path of "file://".
std::string read_init_method(ParallelOptions& options, const Environment& environment) {
  if (!options.init_method) return {};
  const std::string_view method = *options.init_method;
  if (method.starts_with("file:///") && !method.ends_with('/')) {
    return std::string(method.substr(std::string_view("file://").size()));
  }
  if (method != "env://" && !method.starts_with("tcp://")) {
    throw ConfigError(strformat(
        "init_method must be env://, tcp://HOST:PORT or file:///PATH, not \"{:.200}\"", method));
  }
  refuse_address(options);
  if (method == "env://") {
    read_env_method(options, environment);
  } else {
    read_tcp_method(options, method.substr(std::string_view("tcp://").size()));
  }
  return {};
}

void check_nodes(const ParallelOptions& options, bool meets_by_file) {
  const int nnodes = options.nnodes.value_or(1);
  if (nnodes > 1 && !options.node_rank) {
    throw ConfigError(strformat("nnodes is {}, so each node needs its node_rank", nnodes));
  }
  if (nnodes > 1 && !options.master_addr && !meets_by_file) {
    throw ConfigError(strformat("nnodes is {}, so master_addr or init_method is needed", nnodes));
  }
}

}  // namespace

Plan make_plan(const ParallelOptions& given, const Environment& environment) {
  ParallelOptions options = given;
  const std::string file = read_init_method(options, environment);
  check_nodes(options, !file.empty());

  Plan plan;
  agent::LaunchOptions& launch = plan.launch;
  launch.command = {"the program"};  // known only to the launcher's process
  launch.environment.insert(options.env.begin(), options.env.end());
  launch.environment[kBackend] = *options.backend;
  launch.nproc_per_node = *options.nproc_per_node;
  launch.nnodes = options.nnodes.value_or(1);
  launch.node_rank = options.node_rank.value_or(0);
  if (options.master_addr) launch.master_addr = unbracketed(*options.master_addr);
  launch.master_port = options.master_port;
  launch.restart.limit = options.max_restarts.value_or(0);
  launch.timeout = options.timeout;
  agent::read_launch_variables(launch);
  agent::check_options(launch);

  if (!file.empty() && launch.nnodes > 1) {
    plan.meeting_file = file;
    if (!options.master_addr) launch.master_addr.clear();
  }
  return plan;
}

}  // namespace rankwise::parallel
