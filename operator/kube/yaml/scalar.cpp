#include "kube/yaml/scalar.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>

#include "base/strformat.h"
#include "kube/files.h"

namespace rankwise::kube::yaml {
namespace {

using namespace std::string_view_literals;

constexpr std::array kNull{""sv, "~"sv, "null"sv, "Null"sv, "NULL"sv};
constexpr std::array kTrue{"y"sv,  "Y"sv,  "yes"sv,  "Yes"sv,  "YES"sv, "on"sv,
                           "On"sv, "ON"sv, "true"sv, "True"sv, "TRUE"sv};
constexpr std::array kFalse{"n"sv,   "N"sv,   "no"sv,    "No"sv,    "NO"sv,   "off"sv,
                            "Off"sv, "OFF"sv, "false"sv, "False"sv, "FALSE"sv};
constexpr std::array kNotFinite{".nan"sv, ".NaN"sv, ".NAN"sv, ".inf"sv, ".Inf"sv, ".INF"sv};

template <class Words>
bool is_among(const Words& words, std::string_view text) {
  return std::ranges::find(words, text) != words.end();
}

int take_base(std::string_view& digits) {
  if (digits.size() < 2 || digits[0] != '0') return 10;
  const auto prefix = "xXoObB"sv.find(digits[1]);
  if (prefix == digits.npos) return 8;
  digits.remove_prefix(2);
  return std::array{16, 8, 2}[prefix / 2];
}

std::optional<Json> to_integer(std::string_view digits, bool negative) {
  const int base = take_base(digits);
  std::uint64_t magnitude = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), magnitude, base);
  if (error != std::errc() || end != digits.end()) return std::nullopt;
  if (!negative) return Json(magnitude);
  if (magnitude > std::uint64_t{1} << 63) return std::nullopt;
  return Json(static_cast<std::int64_t>(0 - magnitude));
}

std::optional<Json> to_number(std::string_view text) {
  std::string plain(text);
  std::erase(plain, '_');
  const bool negative = plain.starts_with('-');
  const auto digits = std::string_view(plain).substr(negative || plain.starts_with('+') ? 1 : 0);
  if (is_among(kNotFinite, digits)) return Json(HUGE_VAL);
  if (digits.find_first_of(".0123456789") != 0) return std::nullopt;
  if (auto integer = to_integer(digits, negative)) return integer;
  double number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  if (error != std::errc() || end != digits.end()) return std::nullopt;
  return from_double(negative ? -number : number);
}

}  // namespace

Json from_double(double number) {
  const bool whole = number == std::trunc(number) && std::abs(number) < 0x1p63;
  return whole ? Json(static_cast<std::int64_t>(number)) : Json(number);
}

Json resolve_plain(std::string_view text) {
  if (is_among(kNull, text)) return nullptr;
  if (is_among(kTrue, text)) return true;
  if (is_among(kFalse, text)) return false;
  if (text.find_first_of("+-.0123456789") != 0) return text;
  return to_number(text).value_or(text);
}

Json resolve(std::string_view tag, const std::string& text) {
  constexpr std::string_view kStandard = "tag:yaml.org,2002:";
  const auto type = tag.starts_with(kStandard) ? tag.substr(kStandard.size()) : ""sv;
  if (type == "binary") {
    if (auto bytes = decode_base64(text)) return std::move(*bytes);
    throw ConfigError("a !!binary value is not base64");
  }
  if (tag != "?" && !is_among(std::array{"int"sv, "float"sv, "bool"sv, "null"sv}, type))
    return text;
  Json value = resolve_plain(text);
  if (value.is_number() && !std::isfinite(value.as<double>())) {
    throw ConfigError(strformat("Kubernetes has no number {}; quote it if it is text", text));
  }
  if ((type == "int" && !value.is_integer()) || (type == "float" && !value.is_number()) ||
      (type == "bool" && !value.is_bool()) || (type == "null" && !value.is_null())) {
    throw ConfigError(strformat("'{:.40}' is not a !!{}", text, type));
  }
  return value;
}

}  // namespace rankwise::kube::yaml
