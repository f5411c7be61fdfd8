#pragma once

#include <cstdint>
#include <string_view>

namespace rankwise::data {

/// XXH3 of 64 bits, going on from `hash`.
std::uint64_t hash_bytes(std::string_view bytes, std::uint64_t hash);

}  // namespace rankwise::data
