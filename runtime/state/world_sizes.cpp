#include "state/world_sizes.h"

#include <sstream>

#include "base/environment.h"
#include "protocol/variables.h"

namespace rankwise {

std::vector<int> possible_world_sizes() {
  std::istringstream list(get_variable(protocol::kWorldSizes).value_or(""));
  std::vector<int> sizes;
  for (std::string size; std::getline(list, size, ',');)
    sizes.push_back(static_cast<int>(parse_integer(protocol::kWorldSizes, size, 1, INT32_MAX)));
  return sizes;
}

}  // namespace rankwise
