#include <nanobind/stl/string.h>

#include "base/strformat.h"
#include "bindings.h"

namespace rankwise::python {
namespace {

constexpr int kMaxDepth = 64;

[[noreturn]] void refuse(nb::handle value) {
  throw ConfigError(strformat("{:.80} cannot be stored as JSON", nb::repr(value).c_str()));
}

std::string to_text(nb::handle value) {
  std::string text;
  if (!nb::try_cast(value, text)) refuse(value);  // it has a lone surrogate
  return text;
}

Config to_config(nb::handle value, int depth) {
  if (depth > kMaxDepth) throw ConfigError(strformat("a value nests deeper than {}", kMaxDepth));
  if (value.is_none()) return nullptr;
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
  if (nb::isinstance<nb::str>(value)) return to_text(value);
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  if (nb::isinstance<nb::dict>(value)) {
    Config::Map map;
    for (const auto [key, item] : nb::borrow<nb::dict>(value)) {
      if (!nb::isinstance<nb::str>(key)) {
        throw ConfigError(strformat("keys must be strings, got {:.80}", nb::repr(key).c_str()));
      }
      map.emplace(to_text(key), to_config(item, depth + 1));
    }
    return map;
  }
  if (nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value)) {
    Config::List list;
    for (const nb::handle item : value) list.push_back(to_config(item, depth + 1));
    return list;
  }
  if (const nb::object index = nb::steal(PyNumber_Index(value.ptr()))) {
    if (std::int64_t number = 0; nb::try_cast(index, number)) return number;
    if (std::uint64_t number = 0; nb::try_cast(index, number)) return number;
  } else {
    // Arrays and tensors have __index__ too, and it raises for nearly all of them.
    if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw nb::python_error();
    PyErr_Clear();
  }
  refuse(value);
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
