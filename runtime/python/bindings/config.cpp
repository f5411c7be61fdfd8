#include <nanobind/stl/string.h>

#include "base/strformat.h"
#include "bindings.h"

namespace rankwise::python {
namespace {

constexpr int kMaxDepth = 64;

Config to_config(nb::handle value, int depth) {
  if (depth > kMaxDepth) throw ConfigError(strformat("a value nests deeper than {}", kMaxDepth));
  if (value.is_none()) return nullptr;
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
  if (nb::isinstance<nb::str>(value)) return nb::cast<std::string>(value);
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  if (nb::isinstance<nb::dict>(value)) {
    Config::Map map;
    for (const auto [key, item] : nb::borrow<nb::dict>(value)) {
      if (!nb::isinstance<nb::str>(key)) {
        throw ConfigError(strformat("keys must be strings, got {:.80}", nb::repr(key).c_str()));
      }
      map.emplace(nb::cast<std::string>(key), to_config(item, depth + 1));
    }
    return map;
  }
  if (nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value)) {
    Config::List list;
    for (const nb::handle item : value) list.push_back(to_config(item, depth + 1));
    return list;
  }
  if (nb::hasattr(value, "__index__")) {
    const nb::object index = value.attr("__index__")();
    if (std::int64_t number = 0; nb::try_cast(index, number)) return number;
    if (std::uint64_t number = 0; nb::try_cast(index, number)) return number;
  }
  throw ConfigError(strformat("{:.80} cannot be stored as JSON", nb::repr(value).c_str()));
}

}  // namespace

Config to_config(nb::handle value) { return to_config(value, 0); }

nb::object from_config(const Config& config) {
  if (config.is_bool()) return nb::cast(config.as<bool>());
  if (config.is_integer()) {
    return config.as<double>() < 0 ? nb::cast(config.as<std::int64_t>())
                                   : nb::cast(config.as<std::uint64_t>());
  }
  if (config.is_number()) return nb::cast(config.as<double>());
  if (config.is_string()) return nb::cast(config.as<std::string>());
  if (config.is_list()) {
    nb::list list;
    for (const Config& item : config.list()) list.append(from_config(item));
    return list;
  }
  if (config.is_map()) {
    nb::dict map;
    for (const auto& [key, item] : config.map()) map[nb::cast(key)] = from_config(item);
    return map;
  }
  return nb::none();
}

}  // namespace rankwise::python
