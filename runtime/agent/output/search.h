#pragma once

#include <algorithm>
#include <cstring>
#include <string_view>
#include <vector>

/// Looking for things in what a process wrote.
namespace rankwise::agent {

inline constexpr std::string_view kTraceback = "Traceback (most recent call last)";

// memmem keeps up with a flood, whatever its bytes.
inline std::size_t find(std::string_view text, std::string_view part) {
  const void* found = ::memmem(text.data(), text.size(), part.data(), part.size());
  return found != nullptr ? static_cast<const char*>(found) - text.data() : text.npos;
}

inline bool contains(std::string_view text, std::string_view part) {
  return find(text, part) != text.npos;
}

bool contains_any(std::string_view text, const auto& parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return contains(text, part); });
}

inline std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(text.size(), lines.back().size() + 1));
  }
  return lines;
}

}  // namespace rankwise::agent
