#include "job/json.h"

#include <cmath>
#include <span>
#include <utility>

namespace rankwise::job {
namespace {

void put_at(Json& object, std::span<const std::string_view> path, Json value) {
  std::string key(path.front());
  if (path.size() > 1) {
    Json child = member(object, key);
    put_at(child, path.subspan(1), std::move(value));
    value = std::move(child);
  }
  if (!value.is_null()) {
    object.set(std::move(key), std::move(value));
  } else if (object.contains(key)) {
    Json::Map rest = object.map();
    rest.erase(key);
    object = std::move(rest);
  }
}

}  // namespace

std::optional<std::int64_t> long_of(const Json& value) {
  if (!value.is_integer()) return std::nullopt;
  if (value.as<double>() > 0 && !std::in_range<std::int64_t>(value.as<std::uint64_t>())) {
    return std::nullopt;
  }
  return value.as<std::int64_t>();
}

std::optional<int> int_of(const Json& value) {
  const std::optional<std::int64_t> number = long_of(value);
  if (!number || !std::in_range<int>(*number)) return std::nullopt;
  return static_cast<int>(*number);
}

double double_of(const Json& value) { return value.is_number() ? value.as<double>() : 0; }

bool is_true(const Json& value) { return value.is_bool() && value.as<bool>(); }

std::vector<std::string> strings_of(const Json& list) {
  std::vector<std::string> strings;
  if (!list.is_list()) return strings;
  for (const Json& item : list.list()) {
    if (item.is_string()) strings.push_back(item.as<std::string>());
  }
  return strings;
}

StringMap string_map_of(const Json& map) {
  StringMap strings;
  if (!map.is_map()) return strings;
  for (const auto& [key, value] : map.map()) {
    if (value.is_string()) strings.emplace(key, value.as<std::string>());
  }
  return strings;
}

Json to_json(const StringMap& map) { return Json::Map(map.begin(), map.end()); }

const Json& find_item(const Json& list, std::string_view key, std::string_view value) {
  static const Json none;
  if (!list.is_list()) return none;
  for (const Json& item : list.list()) {
    if (text_at(item, key) == value) return item;
  }
  return none;
}

void put(Json& object, std::initializer_list<std::string_view> path, Json value) {
  put_at(object, path, std::move(value));
}

void append(Json& object, std::initializer_list<std::string_view> path, Json item) {
  const Json* present = &object;
  for (std::string_view key : path) present = &member(*present, key);
  Json::List list = present->is_list() ? present->list() : Json::List();
  list.push_back(std::move(item));
  put(object, path, std::move(list));
}

Json merge_patch(const Json& before, const Json& after) {
  Json::Map patch;
  for (const auto& [key, value] : before.map()) {
    if (!after.contains(key)) patch.emplace(key, nullptr);
  }
  for (const auto& [key, value] : after.map()) {
    const Json& old = member(before, key);
    if (old == value) continue;
    patch.emplace(key, old.is_map() && value.is_map() ? merge_patch(old, value) : value);
  }
  return patch;
}

}  // namespace rankwise::job
