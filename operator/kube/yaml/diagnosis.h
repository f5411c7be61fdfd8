#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace rankwise::kube::yaml {

/// A cause that a person can act on, for yaml-cpp's `message` about the byte at `position`.
std::string diagnose(const std::string& message, std::string_view text, std::size_t position);

inline constexpr const char* kTabCause = "a tab cannot indent YAML; use spaces";

}  // namespace rankwise::kube::yaml
