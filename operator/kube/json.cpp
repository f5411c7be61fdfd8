#include "kube/json.h"

#include <nlohmann/json.hpp>

#include "base/config_builder.h"

namespace rankwise::kube {

Json parse_object(std::string_view text) {
  constexpr std::size_t kMaxDepth = 128;
  ConfigBuilder builder(kMaxDepth, [](std::string_view parent_key, std::string_view key) {
    return key == "managedFields" && parent_key == "metadata";
  });
  nlohmann::json::sax_parse(text, &builder);
  return builder.take();
}

bool is_json(std::string_view text) {
  try {
    parse_object(text);
    return true;
  } catch (const ConfigError&) {
    return false;
  }
}

}  // namespace rankwise::kube
