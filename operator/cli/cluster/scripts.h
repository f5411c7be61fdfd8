#pragma once

#include <string>
#include <vector>

#include "cli/terminal.h"

/// `submit --script`: local files that reach the pods in a ConfigMap.
namespace rankwise::cli {

/// It has no name yet. Throws ConfigError for a file that cannot be read or does not fit.
Json script_config_map(const std::vector<std::string>& files);

/// `command` with each word that names a script replaced by its place in the pod. A command that is
/// empty or begins with a flag is taken as the first script's arguments.
std::vector<std::string> script_command(std::vector<std::string> command,
                                        const std::vector<std::string>& files);

void mount_scripts(const std::string& config_map, Json& pod_spec, Json& container);

}  // namespace rankwise::cli
