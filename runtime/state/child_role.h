#pragma once

#include <string>
#include <string_view>
#include <vector>

/// How a program executes itself again as a loader worker or a spawned rank: the parent sets
/// kChildRoleVariable, and rankwise::init in the child runs the function registered under it.
namespace rankwise {

inline constexpr const char* kChildRoleVariable = "RANKWISE_CHILD_ROLE";

/// Call from a static initialiser. The function's result is the child's exit code.
bool register_child_role(std::string_view role, int (*function)());

/// The arguments that `init` was given. If it was never called, the child would run `main` again,
/// so this throws a ConfigError saying that `feature` needs it.
const std::vector<std::string>& program_arguments(std::string_view feature);

}  // namespace rankwise
