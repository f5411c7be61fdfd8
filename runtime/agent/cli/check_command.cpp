#include <unistd.h>

#include <cstdio>

#include "agent/cli/commands.h"
#include "agent/cli/flags.h"
#include "agent/cli/machine.h"
#include "base/errors.h"
#include "base/gpus.h"
#include "base/log.h"
#include "protocol/agent_command.h"
#include "protocol/variables.h"

namespace rankwise::agent {

/// check.py.
std::string_view check_script();

namespace {

constexpr const char* kUsage = R"(usage: rankwise check [FLAGS]

Checks that each GPU is present, computes a known product, and joins an NCCL all-reduce.
Exits with 1 if one does not, and with 127 if Python or NCCL is missing.
)";

int expected_gpus() {
  if (const auto asked = get_variable(protocol::kGpus)) return parse_count(protocol::kGpus, *asked);
  if (get_variable(protocol::kNoGpus)) return 0;
  // A container may have the device files of GPUs that it cannot use, so only CUDA can count.
  return get_variable("CUDA_VISIBLE_DEVICES")
             ? std::max(1, static_cast<int>(visible_gpus(current_environment()).size()))
             : 1;
}

}  // namespace

int check_command(std::span<char*> arguments) {
  using Text = const std::string&;
  int gpus = expected_gpus();
  bool uses_nccl = true, wants_help = false;
  const std::vector<Flag> flags{
      {"gpus", "N", "The least number of GPUs (as the job asked for, else 1)",
       [&](Text source, Text value) { gpus = parse_count(source, value); }},
      {"no-nccl", "", "Leave out the all-reduce", [&](Text, Text) { uses_nccl = false; }},
      {"help", "", "Show this", [&](Text, Text) { wants_help = true; }, 'h'}};
  if (const auto rest = parse_flags(flags, arguments, ""); !rest.empty())
    throw ConfigError(strformat("check takes only flags, and got \"{:.80}\"", rest.front()));
  if (wants_help || gpus == 0) {
    std::puts(wants_help ? strformat("{}\n{}", kUsage, describe_flags(flags)).c_str()
                         : "no GPU was asked for, so there is nothing to check");
    return 0;
  }
  // A static program cannot load the driver.
  const std::string python = python_program();
  ::execlp(python.c_str(), python.c_str(), "-c", std::string(check_script()).c_str(),
           std::to_string(gpus).c_str(), uses_nccl ? "nccl" : "", nullptr);
  log_error("{}", SystemError("check needs Python, and cannot start " + python, errno).what());
  return protocol::kCannotCheckExitCode;
}

}  // namespace rankwise::agent
