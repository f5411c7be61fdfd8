#include "base/config_formats.h"

#include <climits>
#include <nlohmann/json.hpp>

#include "base/config_builder.h"

namespace rankwise {
namespace {

using Json = nlohmann::json;

constexpr int kMaxDepth = 64;

Config parse_as(Json::input_format_t format, std::string_view bytes) {
  ConfigBuilder builder(kMaxDepth);
  if (!Json::sax_parse(bytes, &builder, format)) throw ConfigError("the bytes hold no Config");
  return builder.take();
}

Json to_json(const Config& config, int levels_left = INT_MAX) {
  if (levels_left < 0) {
    throw ConfigError(strformat("a value for other ranks is nested more than {} deep", kMaxDepth));
  }
  if (config.is_bool()) return config.as<bool>();
  if (config.is_integer()) {
    return config.as<double>() < 0 ? Json(config.as<std::int64_t>())
                                   : Json(config.as<std::uint64_t>());
  }
  if (config.is_number()) return config.as<double>();
  if (config.is_string()) return config.as<std::string>();
  if (config.is_list()) {
    Json list = Json::array();
    for (const Config& item : config.list()) list.push_back(to_json(item, levels_left - 1));
    return list;
  }
  if (config.is_map()) {
    Json map = Json::object();
    for (const auto& [key, value] : config.map()) map[key] = to_json(value, levels_left - 1);
    return map;
  }
  return nullptr;
}

}  // namespace

Config Config::parse(std::string_view json) { return parse_as(Json::input_format_t::json, json); }

std::string Config::dump() const { return indented_json(*this, -1); }

std::string indented_json(const Config& value, int indent) {
  return to_json(value).dump(indent, ' ', false, Json::error_handler_t::replace);
}

std::string to_bytes(const Config& value) {
  std::string bytes;
  Json::to_cbor(to_json(value, kMaxDepth), bytes);
  return bytes;
}

Config config_from_bytes(std::string_view bytes) {
  return parse_as(Json::input_format_t::cbor, bytes);
}

}  // namespace rankwise
