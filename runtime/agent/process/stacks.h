#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/environment.h"

/// The Python stacks of live ranks. Each registers a signal through sitecustomize.py.
namespace rankwise::agent {

std::string_view site_script();
/// Beside the agent's program at that path.
std::string site_folder_of(const std::string& program);

/// Puts the script on PYTHONPATH, if it was installed beside this program.
void offer_stacks(Environment& environment);

/// Of the main thread of each rank of this container that offers it, innermost frame first. Empty
/// for one that does not answer.
std::map<int, std::string> collect_stacks();

}  // namespace rankwise::agent
