#include <cstdio>

#include "agent/commands.h"
#include "agent/flags.h"
#include "agent/machine.h"
#include "agent/output_flags.h"
#include "base/seconds.h"
#include "base/strformat.h"
#include "protocol/variables.h"
#include "rankwise/error.h"

namespace rankwise::agent {
namespace {

using launcher::LaunchOptions;
using Text = const std::string&;

constexpr const char* kUsage = R"(usage: rankwise run [FLAGS] COMMAND [ARGUMENTS...]

Starts COMMAND once per rank, and restarts all ranks together when one fails. A .py file is run
with Python. Run it on every node, with the same RANKWISE_TOKEN.

A flag that is not given is read from PET_ plus its name, such as PET_NPROC_PER_NODE.

)";

int parse_nnodes(Text source, Text value) {
  const std::size_t colon = value.find(':');
  const int least = parse_count(source, value.substr(0, colon));
  if (colon == std::string::npos || parse_count(source, value.substr(colon + 1)) == least) {
    return least;
  }
  throw ConfigError(
      strformat("{} {} cannot be honoured: the number of nodes is fixed", source, value));
}

int parse_nproc(Text source, Text value) {
  if (value == "cpu") return cpu_count();
  if (value != "gpu" && value != "auto") return parse_count(source, value);
  if (const int gpus = gpu_count()) return gpus;
  if (value == "auto") return cpu_count();
  throw ConfigError(strformat("{} is gpu, but no GPU is visible", source));
}

Flag refused(std::string name, std::string value_name, std::string reason) {
  return {std::move(name), std::move(value_name), "",
          [reason = std::move(reason)](Text source, Text) {
            throw ConfigError(strformat("{} cannot be honoured: {}", source, reason));
          }};
}

/// Flags of torchrun that change nothing here, or that cannot be followed.
std::vector<Flag> foreign_flags() {
  const auto moot = [](Text, Text) {};
  return {
      // Exits are noticed at once, commands are always executed, and only node 0 is dialled.
      {"monitor-interval", "SECONDS", "", moot},
      {"start-method", "METHOD", "", moot},
      {"local-addr", "HOST", "", moot},
      refused("logs-specs", "NAME", "it names a plug-in of torchrun"),
      refused("event-log-handler", "NAME", "it names a plug-in of torchrun"),
      refused("numa-binding", "MODE", "put numactl in the command"),
      refused("virtual-local-rank", "", "every rank sees all of its node's GPUs"),
      refused("duplicate-stdout-filters", "TEXT", "use --tee and search the files"),
      refused("duplicate-stderr-filters", "TEXT", "use --tee and search the files"),
      refused(
          "signals-to-handle", "NAMES",
          "SIGTERM, SIGINT, SIGHUP and SIGQUIT stop the job; SIGUSR1 and SIGUSR2 are passed on"),
  };
}

/// The command line of `rankwise run`.
class RunFlags {
 public:
  std::vector<Flag> flags() {
    std::vector<Flag> all;
    for (const auto& group : {shape_flags(), recovery_flags(options_), output_.flags(),
                              command_flags(), foreign_flags()}) {
      all.insert(all.end(), group.begin(), group.end());
    }
    return all;
  }

  bool wants_help() const { return wants_help_; }

  LaunchOptions options(std::vector<std::string> command) {
    launcher::read_launch_variables(options_);
    choose_master();
    if (is_module_ && no_python_) throw ConfigError("--module and --no-python exclude each other");
    if (is_module_ && !command.empty()) command.insert(command.begin(), {python_program(), "-m"});
    options_.command = no_python_ ? command : with_python_for_script(command);
    launcher::check_options(options_);
    options_.output = output_.options(options_.nproc_per_node);
    return options_;
  }

 private:
  std::vector<Flag> shape_flags() {
    LaunchOptions& o = options_;
    return {
        {"nproc-per-node", "N", "Ranks on this node: a number, gpu, cpu or auto (1)",
         [&o](Text source, Text value) { o.nproc_per_node = parse_nproc(source, value); }},
        {"nnodes", "N", "Nodes in the job (1)",
         [&o](Text source, Text value) { o.nnodes = parse_nnodes(source, value); }},
        {"node-rank", "R", "This node's number, from 0 (0)",
         [&o](Text source, Text value) { o.node_rank = parse_count(source, value); }},
        {"master-addr", "HOST", "Node 0 (127.0.0.1)",
         [this](Text, Text value) { master_addr_ = value; }},
        {"master-port", "PORT", "The ranks' port (29500, or a free one on one node)",
         [&o](Text source, Text value) { o.master_port = parse_count(source, value); }},
        {"rdzv-endpoint", "HOST:PORT", "Both at once",
         [this](Text, Text value) { endpoint_ = value; }},
        {"standalone", "", "One node and a free port", [this](Text, Text) { standalone_ = true; }},
        {"join-timeout", "SECONDS", "How long to wait for every node (900)",
         [&o](Text source, Text value) { o.join_timeout = parse_seconds(source, value); }},
        {"rdzv-backend", "NAME", "", [this](Text, Text value) { backend_ = value; }},
        {"rdzv-id", "ID", "", [&o](Text, Text value) { o.run_id = value; }},
        {"rdzv-conf", "KEY=VALUE", "",
         [this](Text source, Text value) { configure(source, value); }},
        {"role", "NAME", "", [&o](Text, Text value) { o.role = value; }},
    };
  }

  std::vector<Flag> command_flags() {
    return {
        {"module", "", "COMMAND is a Python module", [this](Text, Text) { is_module_ = true; },
         'm'},
        {"no-python", "", "Execute a .py file itself", [this](Text, Text) { no_python_ = true; }},
        {"run-path", "", "", [](Text, Text) {}},
        {"help", "", "Show this", [this](Text, Text) { wants_help_ = true; }, 'h'},
    };
  }

  void configure(Text source, Text settings) {
    for (Text setting : split_at_commas(settings)) {
      const std::string key = setting.substr(0, setting.find('='));
      if (key != "timeout" && key != "join_timeout") {
        throw ConfigError(strformat("{} {:.80} cannot be honoured: only timeout is", source, key));
      }
      options_.join_timeout = parse_seconds(source, setting.substr(setting.find('=') + 1));
    }
  }

  void choose_master() {
    if (standalone_) {
      if (options_.nnodes == 1) return options_.master_port.reset();
      throw ConfigError(
          strformat("--standalone means one node, but nnodes is {}", options_.nnodes));
    }
    if (backend_ != "static" && (backend_ != "c10d" || options_.nnodes > 1)) {
      throw ConfigError(strformat(
          "--rdzv-backend {:.80} cannot be honoured: nodes are not ranked as they arrive. Leave it "
          "out, and give each node its --node-rank",
          backend_));
    }
    if (!endpoint_.empty()) adopt_endpoint();
    if (options_.nnodes > 1) adopt_master_variables();
    if (master_addr_) options_.master_addr = *master_addr_;
    if (options_.nnodes == 1 && options_.master_port == 0) options_.master_port.reset();
  }

  void adopt_endpoint() {
    const std::size_t colon = endpoint_.rfind(':');
    const bool has_port = colon != std::string::npos && colon > 0 &&
                          (endpoint_[colon - 1] == ']' || endpoint_.find(':') == colon);
    master_addr_ = has_port ? endpoint_.substr(0, colon) : endpoint_;
    if (has_port)
      options_.master_port = parse_count("the endpoint's port", endpoint_.substr(colon + 1));
  }

  // Batch scripts often export these.
  void adopt_master_variables() {
    if (!master_addr_) master_addr_ = get_variable(protocol::kMasterAddr);
    const auto port = get_variable(protocol::kMasterPort);
    if (port && !options_.master_port)
      options_.master_port = parse_count(protocol::kMasterPort, *port);
  }

  LaunchOptions options_;
  OutputFlags output_;
  std::optional<std::string> master_addr_;
  std::string endpoint_;
  std::string backend_ = "static";
  bool standalone_ = false;
  bool is_module_ = false;
  bool no_python_ = false;
  bool wants_help_ = false;
};

}  // namespace

int run_command(std::span<char*> arguments) {
  RunFlags run;
  const std::vector<Flag> flags = run.flags();
  std::vector<std::string> command = parse_flags(flags, arguments, protocol::kTorchrunPrefix);
  if (run.wants_help()) {
    std::fputs((kUsage + describe_flags(flags)).c_str(), stdout);
    return 0;
  }
  return launcher::launch(run.options(std::move(command))).exit_code;
}

}  // namespace rankwise::agent
