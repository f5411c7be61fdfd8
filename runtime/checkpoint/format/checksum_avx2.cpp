#include "checkpoint/format/checksum_avx2.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace rankwise::checkpoint {

void update_with_avx2(void* state, const void* bytes, std::size_t size) {
  XXH3_64bits_update(static_cast<XXH3_state_t*>(state), bytes, size);
}

}  // namespace rankwise::checkpoint
