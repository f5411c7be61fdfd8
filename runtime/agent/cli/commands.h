#pragma once

#include <span>

/// The subcommands of `rankwise`. Each gets the arguments from its own name on, returns the exit
/// code, and throws ConfigError for a wrong command line.
namespace rankwise::agent {

int run_command(std::span<char*> arguments);

/// Tests this machine's GPUs.
int check_command(std::span<char*> arguments);

/// PID 1 of a pod, with the arguments of protocol::agent_arguments.
int agent_command(std::span<char*> arguments);

/// Copies this program, in a pod's init container.
int install_command(std::span<char*> arguments);

/// What the plugin executes in a pod: hands the agent an archive; prints the ranks' stacks as JSON.
int stage_command(std::span<char*> arguments);
int stacks_command(std::span<char*> arguments);

}  // namespace rankwise::agent
