#include "base/json_path.h"

namespace rankwise {

const Json& member(const Json& object, std::string_view key) {
  static const Json null;
  if (!object.is_map()) return null;
  const auto found = object.map().find(key);
  return found == object.map().end() ? null : found->second;
}

}  // namespace rankwise
