#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "rankwise/error.h"

namespace rankwise {

/// A JSON-like value: all that crosses to a worker or a spawned rank.
///
///     Config config{{"path", "/data"}, {"epochs", 3}, {"sizes", Config::List{784, 10}}};
///     int epochs = config.get<int>("epochs");
///     double rate = config.get("rate", 0.1);
///
/// A missing key or a wrong type throws ConfigError. Copies are deep, and const use is thread-safe.
class Config {
 public:
  using List = std::vector<Config>;
  using Map = std::map<std::string, Config, std::less<>>;

  Config() = default;
  Config(std::nullptr_t) {}
  Config(bool value) : value_(value) {}
  template <std::integral T>
  Config(T value) {
    if (std::in_range<std::int64_t>(value)) {
      value_ = static_cast<std::int64_t>(value);
    } else {
      value_ = static_cast<std::uint64_t>(value);
    }
  }
  Config(double value) : value_(value) {}
  Config(const char* value) : value_(std::string(value)) {}
  Config(std::string_view value) : value_(std::string(value)) {}
  Config(std::string value) : value_(std::move(value)) {}
  Config(List value);
  Config(Map value);
  Config(std::initializer_list<std::pair<const std::string, Config>> entries);
  template <class T>
    requires(!std::same_as<T, Config>)
  Config(const std::vector<T>& values) : Config(List(values.begin(), values.end())) {}

  Config(const Config&);
  Config(Config&&) noexcept;
  Config& operator=(const Config&);
  Config& operator=(Config&&) noexcept;
  ~Config();

  /// Reads JSON nested at most 64 deep.
  static Config parse(std::string_view json);
  /// Compact JSON. Bytes that are not UTF-8 become U+FFFD; NaN and infinities become null.
  std::string dump() const;

  bool is_null() const { return holds<std::monostate>(); }
  bool is_bool() const { return holds<bool>(); }
  bool is_integer() const { return holds<std::int64_t>() || holds<std::uint64_t>(); }
  bool is_number() const { return is_integer() || holds<double>(); }
  bool is_string() const { return holds<std::string>(); }
  bool is_list() const { return holds<List>(); }
  bool is_map() const { return holds<Map>(); }

  const List& list() const;
  const Map& map() const;

  /// As bool, an integer type that holds it, a floating type, std::string, or a vector of those.
  template <class T>
  T as() const {
    if constexpr (std::same_as<T, Config>) {
      return *this;
    } else if constexpr (std::same_as<T, bool>) {
      return as_bool();
    } else if constexpr (std::signed_integral<T>) {
      return static_cast<T>(
          as_signed(std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
    } else if constexpr (std::unsigned_integral<T>) {
      return static_cast<T>(as_unsigned(std::numeric_limits<T>::max()));
    } else if constexpr (std::floating_point<T>) {
      return static_cast<T>(as_double());
    } else if constexpr (std::same_as<T, std::string>) {
      return as_string();
    } else {
      T values;
      for (const Config& item : list()) values.push_back(item.as<typename T::value_type>());
      return values;
    }
  }

  bool contains(std::string_view key) const;
  const Config& at(std::string_view key) const;
  const Config& operator[](std::string_view key) const { return at(key); }
  /// Turns a null value into a map first.
  Config& set(std::string key, Config value);

  template <class T>
  T get(std::string_view key) const {
    const Config& value = at(key);
    try {
      return value.as<T>();
    } catch (const ConfigError& error) {
      throw_for_key(key, error);
    }
  }
  template <class T>
  T get(std::string_view key, T fallback) const {
    return contains(key) ? get<T>(key) : std::move(fallback);
  }
  std::string get(std::string_view key, const char* fallback) const {
    return get<std::string>(key, fallback);
  }

  bool operator==(const Config& other) const;

 private:
  template <class T>
  bool holds() const {
    return std::holds_alternative<T>(value_);
  }
  bool as_bool() const;
  std::int64_t as_signed(std::int64_t min, std::int64_t max) const;
  std::uint64_t as_unsigned(std::uint64_t max) const;
  double as_double() const;
  const std::string& as_string() const;
  [[noreturn]] void throw_expected(std::string_view expected) const;
  [[noreturn]] static void throw_for_key(std::string_view key, const ConfigError& error);

  // uint64_t holds only what int64_t cannot, so that equal numbers compare equal.
  std::variant<std::monostate, bool, std::int64_t, std::uint64_t, double, std::string, List, Map>
      value_;
};

}  // namespace rankwise
