#include "data/order/hash_bytes.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace rankwise::data {

std::uint64_t hash_bytes(std::string_view bytes, std::uint64_t hash) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), hash);
}

}  // namespace rankwise::data
