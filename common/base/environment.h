#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace rankwise {

using Environment = std::map<std::string, std::string, std::less<>>;

Environment current_environment();
std::optional<std::string> get_variable(const char* name);

/// `text` as a whole decimal number from `min` to `max`; otherwise a ConfigError that names `what`.
std::int64_t parse_integer(std::string_view what, std::string_view text, std::int64_t min,
                           std::int64_t max);

}  // namespace rankwise
