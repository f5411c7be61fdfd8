#pragma once

#include <string_view>

namespace rankwise {

/// Takes the same time however much of `given` is right.
inline bool matches_secret(std::string_view given, std::string_view secret) {
  if (given.size() != secret.size()) return false;
  int difference = 0;
  for (std::size_t i = 0; i < secret.size(); ++i) difference |= given[i] ^ secret[i];
  return difference == 0;
}

}  // namespace rankwise
