#include <nlohmann/json.hpp>

#include "base/strformat.h"
#include "rankwise/config.h"

namespace rankwise {
namespace {

using Json = nlohmann::json;

constexpr int kMaxDepth = 64;

Config from_json(const Json& json, int depth) {
  if (depth > kMaxDepth) throw ConfigError(strformat("JSON nests deeper than {}", kMaxDepth));
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_unsigned()) return json.get<std::uint64_t>();
  if (json.is_number_integer()) return json.get<std::int64_t>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_string()) return json.get<std::string>();
  if (json.is_array()) {
    Config::List list;
    list.reserve(json.size());
    for (const Json& item : json) list.push_back(from_json(item, depth + 1));
    return list;
  }
  if (json.is_object()) {
    Config::Map map;
    for (const auto& entry : json.items()) {
      map.emplace(entry.key(), from_json(entry.value(), depth + 1));
    }
    return map;
  }
  return nullptr;
}

Json to_json(const Config& config) {
  if (config.is_bool()) return config.as<bool>();
  if (config.is_integer()) {
    return config.as<double>() < 0 ? Json(config.as<std::int64_t>())
                                   : Json(config.as<std::uint64_t>());
  }
  if (config.is_number()) return config.as<double>();
  if (config.is_string()) return config.as<std::string>();
  if (config.is_list()) {
    Json list = Json::array();
    for (const Config& item : config.list()) list.push_back(to_json(item));
    return list;
  }
  if (config.is_map()) {
    Json map = Json::object();
    for (const auto& [key, value] : config.map()) map[key] = to_json(value);
    return map;
  }
  return nullptr;
}

}  // namespace

Config Config::parse(std::string_view json) {
  try {
    return from_json(Json::parse(json), 0);
  } catch (const Json::exception& error) {
    throw ConfigError(strformat("not valid JSON: {:.200}", error.what()));
  }
}

std::string Config::dump() const {
  return to_json(*this).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace rankwise
