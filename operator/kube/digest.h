#pragma once

#include <string>
#include <string_view>

namespace rankwise::kube {

/// HMAC-SHA-256, as 64 hexadecimal digits.
std::string keyed_digest(std::string_view key, std::string_view text);

}  // namespace rankwise::kube
