#pragma once

#include <optional>
#include <string>
#include <vector>

#include "net/channel.h"

/// The vault as a process: how a rank starts it, and what it does from then on.
namespace rankwise::checkpoint::vault {

/// A program other than this one that calls `run_vault`, as Python needs.
void set_vault_command(std::vector<std::string> (*command)());

/// Starts one that listens under `name`. `agent` is the agent's socket; without one, the caller
/// takes the agent's place, and gets that end of the link.
std::optional<Channel> start_vault(const std::string& name,
                                   const std::optional<std::string>& agent);
/// For a caller in the agent's place. Returns why the newest snapshot is not in storage, if so.
std::string flush_vault(Channel& link);

[[noreturn]] void run_vault();

}  // namespace rankwise::checkpoint::vault
