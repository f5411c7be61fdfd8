#include <cstdio>
#include <filesystem>
#include <fstream>

#include "agent/cli/commands.h"
#include "agent/cli/flags.h"
#include "agent/cli/machine.h"
#include "agent/code/exchange.h"
#include "agent/node/node.h"
#include "agent/output/report_file.h"
#include "agent/process/gpu_check.h"
#include "agent/process/stacks.h"
#include "base/strformat.h"
#include "base/system.h"
#include "protocol/agent_command.h"
#include "protocol/greeting.h"
#include "protocol/report_json.h"
#include "protocol/variables.h"
#include "rankwise/error.h"

namespace rankwise::agent {
namespace {

using Text = const std::string&;

/// The counts alone always fit in this.
constexpr int kMinReportBytes = 192;

std::vector<Flag> agent_flags(LaunchOptions& options) {
  std::vector<Flag> flags = recovery_flags(options);
  flags.insert(
      flags.end(),
      {{"once-per-node", "", "", [&](Text, Text) { options.once_per_node = true; }},
       {"recreate", "", "", [&](Text, Text) { options.restart.in_place = false; }},
       {"restarts", "N", "",
        [&](Text source, Text value) {
          options.restart.already_charged = parse_count(source, value);
        }},
       {"setup", "WORD", "", [&](Text, Text value) { options.setup.push_back(value); }},
       {"health-check", "WORD", "",
        [&](Text, Text value) { options.health_check.push_back(value); }},
       {"health-check-timeout", "SECONDS", "",
        [&](Text source, Text value) {
          options.health_check_timeout = Seconds(parse_count(source, value));
        }},
       {"first-nodes", "N", "",
        [&](Text source, Text value) {
          options.nnodes = parse_count(source, value);
          options.is_elastic = true;
        }},
       {"report-file", "PATH", "", [&](Text, Text value) { options.report_file = value; }},
       {"report-bytes", "N", "",
        [&](Text source, Text value) {
          options.report_bytes =
              parse_integer(source, value, kMinReportBytes, protocol::kTerminationMessageBytes);
        }},
       {"mark-start", "", "",
        [&](Text, Text) {
          std::fprintf(stderr, "%s\n", protocol::kFirstLine);
          options.marks_attempts = true;
        }},
       {"code-parts", "N", "",
        [&](Text source, Text value) {
          options.code = {get_variable(protocol::kCodeVersion).value_or(""),
                          parse_count(source, value)};
        }},
       {"all-started-file", "PATH", "",
        [&](Text, Text value) { options.all_started_file = value; }},
       {"master-ip-file", "PATH", "", [&](Text, Text value) { options.master_ip_file = value; }}});
  return flags;
}

std::string pod_variable(const char* name) {
  if (const auto value = get_variable(name)) return *value;
  throw ConfigError(strformat("{} is not set; outside a TrainingJob, use `rankwise run`", name));
}

// The PET_ forms are not read: they are meant for a launcher under the agent.
void read_pod_variables(LaunchOptions& options) {
  const auto count = [](const char* name) { return parse_count(name, pod_variable(name)); };
  read_launch_variables(options);
  if (!get_variable(protocol::kCacheDir) && std::filesystem::is_directory(protocol::kCacheDirInPod))
    options.cache_folder = protocol::kCacheDirInPod;
  options.takes_any_node_rank = pod_variable(protocol::kNodeRank) == protocol::kUnknownNodeRank;
  if (!options.takes_any_node_rank) options.node_rank = count(protocol::kNodeRank);
  if (!options.is_elastic) options.nnodes = count(protocol::kNumNodes);
  options.nproc_per_node = count(protocol::kProcessesPerNode);
  options.master_addr = pod_variable(protocol::kMasterAddr);
  options.master_port = count(protocol::kMasterPort);
  options.set = get_variable(protocol::kSet).value_or("");
  read_json(Json::parse(get_variable(protocol::kWork).value_or("{}")), options.work);
  read_json(Json::parse(get_variable(protocol::kDivergences).value_or("[]")), options.divergences);
  if (!get_variable(protocol::kMemberPort)) return;
  options.member_port = count(protocol::kMemberPort);
  options.member =
      MemberId{get_variable(protocol::kMember) ? count(protocol::kMember) : options.node_rank};
  options.incarnation = random_name();
  if (!options.is_elastic || options.is_newcomer()) return;
  options.takes_any_node_rank = false;
  options.node_rank = static_cast<int>(*options.member);
}

/// No image need have this program on its PATH.
std::vector<std::string> with_own_program(std::vector<std::string> command) {
  if (!command.empty() && command.front() == "rankwise")
    command.front() = std::filesystem::read_symlink("/proc/self/exe");
  return command;
}

// Once ranks have run, the file holds counts that must not be lost.
void report_start_error(const LaunchOptions& options, const std::string& message) {
  if (protocol::decode_report(read_small_file(options.report_file))) return;
  write_report_file(options,
                    {.outcome = protocol::Outcome::failed,
                     .attempt = options.first_attempt,
                     .restarts = options.restart.already_charged,
                     .failures = {start_error(options.first_attempt, options.node_rank, message)}});
}

}  // namespace

int agent_command(std::span<char*> arguments) {
  // A pod may wait long for its peers to be scheduled.
  LaunchOptions options{.join_timeout = std::nullopt, .output = {.prefix = true}, .in_pod = true};
  try {
    options.command = with_python_for_script(parse_flags(agent_flags(options), arguments, ""));
    read_pod_variables(options);
    options.gpu_checker = python_program();
    options.health_check = with_own_program(with_python_for_script(options.health_check));
    return launch(options).exit_code;
  } catch (const GpuFault& fault) {
    // Without a report, the operator charges it to this machine and replaces the pod.
    if (!options.health_check.empty()) {
      write_report_file(options, {.outcome = protocol::Outcome::unhealthy,
                                  .attempt = options.first_attempt,
                                  .restarts = options.restart.already_charged,
                                  .last_output = fault.what()});
    }
    throw;
  } catch (const Error& error) {
    report_start_error(options, error.what());
    throw;
  }
}

int install_command(std::span<char*> arguments) {
  namespace fs = std::filesystem;
  if (arguments.size() != 2) throw ConfigError("usage: rankwise install DESTINATION");
  const fs::path destination = arguments[1];
  // An init container may run again while the first copy is being executed.
  const fs::path partial = destination.string() + ".partial";
  fs::copy_file("/proc/self/exe", partial, fs::copy_options::overwrite_existing);
  fs::permissions(partial, static_cast<fs::perms>(0755));
  fs::rename(partial, destination);
  const fs::path site = site_folder_of(destination);
  fs::create_directory(site);
  fs::permissions(site, static_cast<fs::perms>(0755));
  if (!(std::ofstream(site / "sitecustomize.py") << site_script() << std::flush))
    throw Error("cannot write to " + site.string());
  fs::permissions(site / "sitecustomize.py", static_cast<fs::perms>(0644));
  return 0;
}

int stage_command(std::span<char*> arguments) {
  if (arguments.size() != 2) throw ConfigError("usage: rankwise stage VERSION < ARCHIVE");
  std::string archive(protocol::kMaxCodeBytes + 1, '\0');
  archive.resize(std::fread(archive.data(), 1, archive.size(), stdin));
  if (archive.size() > protocol::kMaxCodeBytes)
    throw ConfigError(strformat("the code has over {} MiB", protocol::kMaxCodeBytes >> 20));
  give_code({"127.0.0.1", parse_count(protocol::kMemberPort, pod_variable(protocol::kMemberPort)),
             protocol::token_of_set(pod_variable(protocol::kToken), pod_variable(protocol::kSet))},
            arguments[1], archive);
  return 0;
}

int stacks_command(std::span<char*> /*arguments*/) {
  Json stacks = Json::Map();
  for (const auto& [rank, frames] : collect_stacks()) stacks.set(std::to_string(rank), frames);
  std::puts(stacks.dump().c_str());
  return 0;
}

}  // namespace rankwise::agent
