#pragma once

#include <string>
#include <string_view>

#include "rankwise/config.h"

namespace rankwise {

/// JSON with one value on each line, and `indent` spaces for each level.
std::string indented_json(const Config& value, int indent);

/// CBOR, for values between processes: JSON would lose a NaN loss, or a path that is not UTF-8.
/// Both throw ConfigError for a value nested more than 64 deep.
std::string to_bytes(const Config& value);
Config config_from_bytes(std::string_view bytes);

}  // namespace rankwise
