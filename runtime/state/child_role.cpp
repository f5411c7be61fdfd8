#include "state/child_role.h"

#include <cstdlib>
#include <map>
#include <optional>

#include "base/environment.h"
#include "base/log.h"
#include "rankwise/error.h"
#include "rankwise/init.h"

namespace rankwise {
namespace {

auto& roles() {
  static std::map<std::string, int (*)(), std::less<>> instance;
  return instance;
}

std::optional<std::vector<std::string>> saved_arguments;

int run_role(const std::string& role) {
  try {
    const auto found = roles().find(role);
    if (found != roles().end()) return found->second();
    log_error("{} is \"{}\", which this program does not know", kChildRoleVariable, role);
  } catch (const std::exception& error) {
    log_error("{}", error.what());
  }
  return 1;
}

}  // namespace

bool register_child_role(std::string_view role, int (*function)()) {
  return roles().emplace(role, function).second;
}

const std::vector<std::string>& program_arguments(std::string_view feature) {
  if (!saved_arguments) {
    throw ConfigError(strformat("{} needs rankwise::init(argc, argv) at the top of main", feature));
  }
  return *saved_arguments;
}

void init(int argc, char** argv) {
  saved_arguments.emplace(argv, argv + argc);
  const std::optional<std::string> role = get_variable(kChildRoleVariable);
  if (!role) return;
  ::unsetenv(kChildRoleVariable);  // programs that the child starts are not in its role
  std::exit(run_role(*role));
}

}  // namespace rankwise
