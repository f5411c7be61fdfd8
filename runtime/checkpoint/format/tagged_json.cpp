#include "checkpoint/format/tagged_json.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "base/strformat.h"

namespace rankwise::checkpoint {
namespace {

/// As deep as Config::parse reads.
constexpr int kMaxTaggedDepth = 64;

std::string to_hex(const std::string& bytes) {
  std::string hex;
  for (const unsigned char byte : bytes) hex += strformat("{:02x}", byte);
  return hex;
}

std::string from_hex(const std::string& hex) {
  std::string bytes;
  for (std::size_t i = 0; i + 1 < hex.size(); i += 2) {
    unsigned char byte = 0;
    std::from_chars(&hex[i], &hex[i] + 2, byte, 16);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

bool needs_pairs(const Config::Map& map) {
  return std::ranges::any_of(
      map, [](const auto& entry) { return entry.first.starts_with('$') || !is_utf8(entry.first); });
}

Config tag(const Config& value, int depth) {
  if (depth > kMaxTaggedDepth) {
    throw ConfigError(strformat("the state nests deeper than {}", kMaxTaggedDepth));
  }
  if (value.is_list()) {
    Config::List list;
    for (const Config& item : value.list()) list.push_back(tag(item, depth + 1));
    return list;
  }
  if (value.is_map() && needs_pairs(value.map())) {
    Config::List pairs;
    for (const auto& [key, item] : value.map()) {
      pairs.emplace_back(Config::List{tag(key, depth + 3), tag(item, depth + 3)});
    }
    return Config().set("$dict", std::move(pairs));
  }
  if (value.is_map()) {
    Config::Map map;
    for (const auto& [key, item] : value.map()) map[key] = tag(item, depth + 1);
    return map;
  }
  if (value.is_string() && !is_utf8(value.as<std::string>())) {
    return {{"$bytes", tag(to_hex(value.as<std::string>()), depth + 1)}};
  }
  if (value.is_number() && !std::isfinite(value.as<double>())) {
    return {{"$float", tag(strformat("{}", value.as<double>()), depth + 1)}};
  }
  return value;
}

Config untag(const Config& json) {
  if (json.is_list()) {
    Config::List list;
    for (const Config& item : json.list()) list.push_back(untag(item));
    return list;
  }
  if (!json.is_map()) return json;
  if (json.contains("$float")) return std::strtod(json.get<std::string>("$float").c_str(), nullptr);
  if (json.contains("$bytes")) return from_hex(json.get<std::string>("$bytes"));
  Config::Map map;
  if (json.contains("$dict")) {
    for (const Config& pair : json["$dict"].list()) {
      if (pair.list().size() != 2) throw ConfigError("an entry of a $dict is not a pair");
      map[untag(pair.list()[0]).as<std::string>()] = untag(pair.list()[1]);
    }
    return map;
  }
  for (const auto& [key, item] : json.map()) {
    if (key.starts_with('$')) throw ConfigError(strformat("a Config cannot hold a {:.40}", key));
    map[key] = untag(item);
  }
  return map;
}

}  // namespace

std::string to_tagged_json(const Config& value) { return tag(value, 0).dump(); }

Config from_tagged_json(std::string_view text) { return untag(Config::parse(text)); }

bool is_utf8(const std::string& text) {
  return std::ranges::all_of(text, [](unsigned char c) { return c < 128; }) ||
         Config::parse(Config(text).dump()) == text;
}

}  // namespace rankwise::checkpoint
