#include <nss.h>

#include <cstdio>
#include <string_view>

#include "agent/cli/commands.h"
#include "base/log.h"
#include "rankwise/error.h"
#include "rankwise/version.h"

namespace rankwise::agent {
namespace {

constexpr int kUsageExitCode = 2;
constexpr const char* kUsage = R"(usage: rankwise run [FLAGS] COMMAND [ARGUMENTS...]
       rankwise run --help
       rankwise check [--gpus N] [--no-nccl]
       rankwise --version
)";

int dispatch(std::span<char*> arguments) {
  const std::string_view name = arguments.empty() ? "" : arguments.front();
  if (name == "run") return run_command(arguments);
  if (name == "check") return check_command(arguments);
  if (name == "agent") return agent_command(arguments);
  if (name == "install") return install_command(arguments);
  if (name == "stage") return stage_command(arguments);
  if (name == "stacks") return stacks_command(arguments);
  if (name == "--version" || name == "version") {
    std::puts(strformat("rankwise {}", version()).c_str());
    return 0;
  }
  const bool wants_help = name == "--help" || name == "-h" || name == "help";
  if (!wants_help && !name.empty()) log_error("unknown command \"{:.80}\"", name);
  std::fputs(kUsage, wants_help ? stdout : stderr);
  return wants_help ? 0 : kUsageExitCode;
}

}  // namespace
}  // namespace rankwise::agent

int main(int argc, char** argv) {
  // These two are built in. Any other that the image's nsswitch.conf names would be loaded into a
  // static program from a C library that is not its own.
  ::__nss_configure_lookup("hosts", "files dns");
  try {
    return rankwise::agent::dispatch(std::span(argv, argc).subspan(1));
  } catch (const rankwise::ConfigError& error) {
    rankwise::log_error("{}", error.what());
    return rankwise::agent::kUsageExitCode;
  } catch (const std::exception& error) {
    rankwise::log_error("{}", error.what());
    return 1;
  }
}
