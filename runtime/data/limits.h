#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/strformat.h"
#include "rankwise/error.h"

namespace rankwise::data {

inline constexpr int kMaxWorkers = 1024;
inline constexpr int kMaxPrefetch = 256;
inline constexpr std::int64_t kMaxBatchSize = 1 << 24;
inline constexpr std::size_t kMaxArrayBytes = std::size_t{1} << 40;
/// Of samples and of epochs. It leaves room to add a global batch without overflow.
inline constexpr std::uint64_t kMaxCount = std::uint64_t{1} << 62;

template <class T>
T require_between(std::string_view name, T value, T min, T max) {
  if (value < min || value > max) {
    throw ConfigError(strformat("{} must be from {} to {}, got {}", name, min, max, value));
  }
  return value;
}

}  // namespace rankwise::data
