#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_path.h"

/// Lenient readers, for which a value of the wrong type is an absent one, and a few writers.
namespace rankwise::job {

using StringMap = std::map<std::string, std::string>;

std::optional<std::int64_t> long_of(const Json& value);
std::optional<int> int_of(const Json& value);
double double_of(const Json& value);
bool is_true(const Json& value);
std::vector<std::string> strings_of(const Json& list);
StringMap string_map_of(const Json& map);
Json to_json(const StringMap& map);

/// The first item of `list` whose `key` is `value`, or null.
const Json& find_item(const Json& list, std::string_view key, std::string_view value);

/// Sets the value at a path of keys, making the maps on the way. Null removes it.
void put(Json& object, std::initializer_list<std::string_view> path, Json value);
/// Adds `item` to the list at a path of keys.
void append(Json& object, std::initializer_list<std::string_view> path, Json item);

/// The JSON merge patch that turns the map `before` into the map `after`.
Json merge_patch(const Json& before, const Json& after);

}  // namespace rankwise::job
