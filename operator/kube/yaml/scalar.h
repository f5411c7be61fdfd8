#pragma once

#include <string>
#include <string_view>

#include "kube/json.h"

namespace rankwise::kube::yaml {

/// What kubectl makes of an unquoted scalar. It follows YAML 1.1, where `on` is true, `010` is 8
/// and `1_000` is 1000, and then JSON, where 2.0 is 2.
Json resolve_plain(std::string_view text);

/// A scalar with yaml-cpp's tag: `?` for unquoted, `!` for quoted. Throws ConfigError.
Json resolve(std::string_view tag, const std::string& text);

/// An integer if `number` is whole.
Json from_double(double number);

}  // namespace rankwise::kube::yaml
