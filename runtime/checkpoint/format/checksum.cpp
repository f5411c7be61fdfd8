#include "checkpoint/format/checksum.h"

// Compiled in, so that users' programs link no further library.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/strformat.h"

namespace rankwise::checkpoint {

struct Checksum::State {
  XXH3_state_t hash;
};

Checksum::Checksum() : state_(std::make_unique<State>()) { XXH3_64bits_reset(&state_->hash); }

Checksum::~Checksum() = default;

void Checksum::add(storage::Bytes bytes) {
  XXH3_64bits_update(&state_->hash, bytes.data(), bytes.size());
}

std::string Checksum::text() const {
  return strformat("{:016x}", XXH3_64bits_digest(&state_->hash));
}

std::string checksum_of(storage::Bytes bytes) {
  return strformat("{:016x}", XXH3_64bits(bytes.data(), bytes.size()));
}

}  // namespace rankwise::checkpoint
