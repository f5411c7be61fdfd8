#include "rankwise/config.h"

#include "base/strformat.h"

namespace rankwise {

Config::Config(List value) : value_(std::move(value)) {}
Config::Config(Map value) : value_(std::move(value)) {}
Config::Config(std::initializer_list<std::pair<const std::string, Config>> entries)
    : value_(Map(entries)) {}
Config::Config(const Config&) = default;
Config::Config(Config&&) noexcept = default;
Config& Config::operator=(const Config&) = default;
Config& Config::operator=(Config&&) noexcept = default;
Config::~Config() = default;

bool Config::operator==(const Config& other) const { return value_ == other.value_; }

const Config::List& Config::list() const {
  if (!is_list()) throw_expected("a list");
  return std::get<List>(value_);
}

const Config::Map& Config::map() const {
  if (!is_map()) throw_expected("a map");
  return std::get<Map>(value_);
}

bool Config::contains(std::string_view key) const { return !is_null() && map().contains(key); }

const Config& Config::at(std::string_view key) const {
  if (!contains(key)) throw ConfigError(strformat("the key \"{}\" is missing", key));
  return map().find(key)->second;
}

Config& Config::set(std::string key, Config value) {
  if (is_null()) value_ = Map();
  if (!is_map()) throw_expected("a map");
  std::get<Map>(value_).insert_or_assign(std::move(key), std::move(value));
  return *this;
}

bool Config::as_bool() const {
  if (!is_bool()) throw_expected("true or false");
  return std::get<bool>(value_);
}

std::int64_t Config::as_signed(std::int64_t min, std::int64_t max) const {
  const auto* value = std::get_if<std::int64_t>(&value_);
  if (value != nullptr && *value >= min && *value <= max) return *value;
  throw_expected(is_integer() ? strformat("an integer from {} to {}", min, max) : "an integer");
}

std::uint64_t Config::as_unsigned(std::uint64_t max) const {
  const auto* small = std::get_if<std::int64_t>(&value_);
  if (small != nullptr && *small >= 0 && std::cmp_less_equal(*small, max)) return *small;
  const auto* large = std::get_if<std::uint64_t>(&value_);
  if (large != nullptr && *large <= max) return *large;
  throw_expected(is_integer() ? strformat("an integer from 0 to {}", max) : "an integer");
}

double Config::as_double() const {
  if (const auto* value = std::get_if<double>(&value_)) return *value;
  if (const auto* value = std::get_if<std::int64_t>(&value_)) return static_cast<double>(*value);
  if (const auto* value = std::get_if<std::uint64_t>(&value_)) return static_cast<double>(*value);
  throw_expected("a number");
}

const std::string& Config::as_string() const {
  if (!is_string()) throw_expected("a string");
  return std::get<std::string>(value_);
}

void Config::throw_expected(std::string_view expected) const {
  throw ConfigError(strformat("expected {}, got {:.80}", expected, dump()));
}

void Config::throw_for_key(std::string_view key, const ConfigError& error) {
  throw ConfigError(strformat("\"{}\": {}", key, error.what()));
}

}  // namespace rankwise
