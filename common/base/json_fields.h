#pragma once

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <string>
#include <type_traits>

#include "base/json_path.h"

/// The one way between a struct and JSON. A struct lists its fields once, in its own namespace:
///
///     void fields(Halt& halt, auto& field) { field("attempt", halt.attempt)("isHang",
///     halt.is_hang); }
///
/// An enum has `names_of(Enum)`, its names in order, or is a number. A struct from an untrusted
/// source also has `check_bounds(Struct&)`, which runs after it is read. An unset optional is left
/// out, and a key that is absent leaves its field as it was.
namespace rankwise {

/// A style derives from this, and may add `write(value)` and `read(json, value)` for other types.
struct JsonStyle {
  /// Leaves out empty strings, lists and maps.
  static constexpr bool kOmitsEmpty = false;
  /// Takes a value of the wrong type for an absent one. Otherwise it is a ConfigError.
  static constexpr bool kIsLenient = false;
};

template <class T, class Style = JsonStyle>
Json write_json(const T& value, const Style& style = {});
template <class T, class Style = JsonStyle>
void read_json(const Json& json, T& value, const Style& style = {});

template <class Style>
struct FieldWriter {
  const Style& style;
  Json object = Json::Map();

  FieldWriter& operator()(const char* key, const auto& value) {
    if constexpr (Style::kOmitsEmpty && requires { value.empty(); }) {
      if (value.empty()) return *this;
    }
    if (Json json = write_json(value, style); !json.is_null()) object.set(key, std::move(json));
    return *this;
  }
  /// For a field that is left out while it has its type's default.
  template <class T>
  FieldWriter& rare(const char* key, const T& value) {
    return value == T() ? *this : (*this)(key, value);
  }
};

template <class Style>
struct FieldReader {
  const Style& style;
  const Json& object;

  FieldReader& operator()(const char* key, auto&& value) {
    try {
      if (const Json& json = member(object, key); !json.is_null()) read_json(json, value, style);
    } catch (const ConfigError&) {
      if (!Style::kIsLenient) throw;
    }
    return *this;
  }
  FieldReader& rare(const char* key, auto& value) { return (*this)(key, value); }
};

template <class T, class Style>
Json write_json(const T& value, const Style& style) {
  if constexpr (requires { style.write(value); }) {
    return style.write(value);
  } else if constexpr (std::is_floating_point_v<T>) {
    // JSON has no NaN, and a loss that became one is worth showing.
    return std::isfinite(value) ? Json(value) : Json(std::to_string(value));
  } else if constexpr (std::is_integral_v<T> || std::is_same_v<T, std::string>) {
    return value;
  } else if constexpr (requires { names_of(value); }) {
    return names_of(value).at(static_cast<std::size_t>(value));
  } else if constexpr (std::is_enum_v<T>) {
    return static_cast<int>(value);
  } else if constexpr (requires { value.has_value(); }) {
    return value ? write_json(*value, style) : Json();
  } else if constexpr (requires { typename T::mapped_type; }) {
    Json::Map map;
    for (const auto& [key, item] : value) map.emplace(key, write_json(item, style));
    return map;
  } else if constexpr (requires { value.begin(); }) {
    Json::List list;
    for (const auto& item : value) list.push_back(write_json(item, style));
    return list;
  } else {
    FieldWriter<Style> writer{style};
    fields(const_cast<T&>(value), writer);  // one list serves both ways, and this way only reads
    return std::move(writer.object);
  }
}

template <class T, class Style>
void read_json(const Json& json, T& value, const Style& style) {
  if constexpr (requires { style.read(json, value); }) {
    style.read(json, value);
  } else if constexpr (std::is_floating_point_v<T>) {
    value = json.is_string() ? std::strtod(json.as<std::string>().c_str(), nullptr) : json.as<T>();
  } else if constexpr (std::is_integral_v<T> || std::is_same_v<T, std::string>) {
    value = json.as<T>();
  } else if constexpr (requires { names_of(value); }) {
    const auto& names = names_of(value);
    const auto found = std::ranges::find(names, json.as<std::string>());
    if (found == names.end()) throw ConfigError("a value has an unknown name");
    value = static_cast<T>(found - names.begin());
  } else if constexpr (std::is_enum_v<T>) {
    value = static_cast<T>(json.as<int>());
  } else if constexpr (requires { value.has_value(); }) {
    read_json(json, value.emplace(), style);
  } else if constexpr (requires { typename T::mapped_type; }) {
    for (const auto& [key, item] : json.map()) read_json(item, value[key], style);
  } else if constexpr (requires { value.begin(); }) {
    for (const Json& item : json.list()) read_json(item, value.emplace_back(), style);
  } else {
    if (!Style::kIsLenient) json.map();  // throws for anything else
    FieldReader<Style> reader{style, json};
    fields(value, reader);
    if constexpr (requires { check_bounds(value); }) check_bounds(value);
  }
}

}  // namespace rankwise
