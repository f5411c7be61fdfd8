#pragma once

#include <string>
#include <string_view>

#include "rankwise/config.h"

/// A Config between ranks. JSON would lose a NaN loss, or a path that is not UTF-8.
namespace rankwise {

/// Both throw ConfigError for a value nested more than 64 deep.
std::string to_bytes(const Config& value);
Config config_from_bytes(std::string_view bytes);

}  // namespace rankwise
