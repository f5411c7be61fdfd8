#pragma once

#include <string>
#include <string_view>

#include "rankwise/config.h"

/// JSON in which an object whose first key begins with "$" stands for what JSON lacks, such as
/// {"$float": "inf"}. These are the tags that a Config needs; Python has more.
namespace rankwise::checkpoint {

/// Both throw ConfigError.
std::string to_tagged_json(const Config& value);
Config from_tagged_json(std::string_view text);

bool is_utf8(const std::string& text);

}  // namespace rankwise::checkpoint
