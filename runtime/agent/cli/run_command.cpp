#include <cstdio>

#include "agent/cli/commands.h"
#include "agent/cli/flags.h"
#include "agent/cli/machine.h"
#include "agent/cli/output_flags.h"
#include "agent/cli/rendezvous_flags.h"
#include "agent/cli/run_report.h"
#include "base/gpus.h"
#include "base/seconds.h"
#include "base/strformat.h"
#include "protocol/variables.h"
#include "rankwise/error.h"

namespace rankwise::agent {
namespace {

using Text = const std::string&;

constexpr const char* kUsage = R"(usage: rankwise run [FLAGS] COMMAND [ARGUMENTS...]

Starts COMMAND once per rank, and restarts all ranks together when one fails. A .py file is run
with Python. Run it on every node, with the same RANKWISE_TOKEN.

A flag that is not given is read from PET_ plus its name, such as PET_NPROC_PER_NODE.

)";

constexpr const char* kShutdownTimeout = "TORCH_ELASTIC_SHUTDOWN_TIMEOUT";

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
  if (const auto gpus = visible_gpus(current_environment()); !gpus.empty()) {
    return static_cast<int>(gpus.size());
  }
  if (value == "auto") return cpu_count();
  throw ConfigError(strformat("{} is gpu, but no GPU is visible", source));
}

/// One in which the ranks get all of torchrun's timeout, though they are killed before its end.
Seconds grace_period_for(Text source, Text timeout) {
  const Seconds seconds = parse_seconds(source, timeout);
  return seconds + std::min(seconds / 3, kLongestStopMargin);
}

/// With neither an id nor a token, only the command tells one launch from another.
std::string name_of_launch(const LaunchOptions& options, const std::vector<std::string>& command) {
  if (!options.run_id.empty() || !options.token.empty()) return options.run_id;
  std::string words;
  for (Text word : command) words += word + '\0';
  return strformat("command {:x}", std::hash<std::string>()(words));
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
  RunFlags() {
    if (const auto value = get_variable(kShutdownTimeout)) {
      options_.grace_period = grace_period_for(kShutdownTimeout, *value);
    }
  }

  std::vector<Flag> flags() {
    std::vector<Flag> all;
    for (const auto& group : {shape_flags(), rendezvous_.flags(), recovery_flags(options_),
                              output_.flags(), command_flags(), foreign_flags()}) {
      all.insert(all.end(), group.begin(), group.end());
    }
    return all;
  }

  bool wants_help() const { return wants_help_; }
  const std::string& report_path() const { return report_path_; }

  LaunchOptions options(std::vector<std::string> command) {
    read_launch_variables(options_);
    rendezvous_.choose_master();
    options_.launch_name = name_of_launch(options_, command);
    if (is_module_ && no_python_) throw ConfigError("--module and --no-python exclude each other");
    if (is_module_ && !command.empty()) command.insert(command.begin(), {python_program(), "-m"});
    options_.command = no_python_ ? command : with_python_for_script(command);
    rendezvous_.choose_node_rank();
    check_options(options_);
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
        {"shutdown-timeout", "SECONDS", "",
         [&o](Text source, Text value) { o.grace_period = grace_period_for(source, value); }},
        {"role", "NAME", "", [&o](Text, Text value) { o.role = value; }},
    };
  }

  std::vector<Flag> command_flags() {
    return {
        {"module", "", "COMMAND is a Python module", [this](Text, Text) { is_module_ = true; },
         'm'},
        {"no-python", "", "Execute a .py file itself", [this](Text, Text) { no_python_ = true; }},
        {"report", "FILE", "Write a page of the run: its loss, restarts and failures",
         [this](Text, Text value) { report_path_ = value; }},
        {"run-path", "", "", [](Text, Text) {}},
        {"help", "", "Show this", [this](Text, Text) { wants_help_ = true; }, 'h'},
    };
  }

  LaunchOptions options_;
  RendezvousFlags rendezvous_{options_};
  OutputFlags output_;
  std::string report_path_;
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
  const LaunchOptions options = run.options(std::move(command));
  return (run.report_path().empty() ? launch(options)
                                    : launch_with_report(options, run.report_path()))
      .exit_code;
}

}  // namespace rankwise::agent
