#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>

#include "base/strformat.h"
#include "rankwise/config.h"

namespace rankwise::sources {

/// A misspelt option would otherwise leave its default in force.
inline void require_known_options(std::string_view dataset, const Config& config,
                                  std::initializer_list<std::string_view> known) {
  for (const auto& [key, value] : config.map()) {
    if (std::ranges::count(known, key) > 0) continue;
    std::string names;
    for (const std::string_view name : known) names.append(names.empty() ? "" : ", ").append(name);
    throw ConfigError(strformat("{} has no option \"{}\"; it has {}", dataset, key, names));
  }
}

}  // namespace rankwise::sources
