#pragma once

#include <string>
#include <string_view>

#include "rankwise/config.h"

/// Lenient reading of JSON by a path of keys.
namespace rankwise {

using Json = Config;

/// The member `key`, or null if there is none or `object` is not a map.
const Json& member(const Json& object, std::string_view key);

/// The value at a path of keys, or null.
template <class... Keys>
const Json& member(const Json& object, std::string_view key, std::string_view next, Keys... rest) {
  return member(member(object, key), next, rest...);
}

/// The string at a path of keys, or empty.
template <class... Keys>
std::string text_at(const Json& object, Keys... keys) {
  const Json& value = member(object, keys...);
  return value.is_string() ? value.as<std::string>() : std::string();
}

/// The list at a path of keys, or an empty one.
template <class... Keys>
const Json::List& items_at(const Json& object, Keys... keys) {
  static const Json::List none;
  const Json& value = member(object, keys...);
  return value.is_list() ? value.list() : none;
}

}  // namespace rankwise
