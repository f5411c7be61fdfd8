// An environment, one NAME=value a line, with Slurm's node lists among the values.
#include <cstdint>
#include <cstdlib>
#include <sstream>

#include "state/settings.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  rankwise::set_log_level(rankwise::LogLevel::off);
  rankwise::Environment environment;
  std::istringstream lines(std::string(reinterpret_cast<const char*>(data), size));
  for (std::string name, value; std::getline(lines, name, '=') && std::getline(lines, value);) {
    environment[name] = value;
  }
  try {
    const rankwise::Identity found = rankwise::read_settings(environment).identity;
    if (found.rank >= found.world_size || found.local_rank >= found.local_world_size) std::abort();
  } catch (const rankwise::ConfigError&) {  // NOLINT(bugprone-empty-catch): refusing is right
  }
  return 0;
}
