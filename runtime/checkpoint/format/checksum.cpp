#include "checkpoint/format/checksum.h"

// Compiled in, so that users' programs link no further library.
#define XXH_INLINE_ALL
#include <xxhash.h>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include <algorithm>

#include "base/strformat.h"
#include "checkpoint/format/checksum_avx2.h"

namespace rankwise::checkpoint {
namespace {

#ifdef __x86_64__
bool has_avx2() { return __builtin_cpu_supports("avx2"); }

/// Spares the memory bus the read of each line that a plain store would first fetch.
void copy_past_the_cache(std::byte* to, storage::Bytes from) {
  constexpr std::size_t kWidth = sizeof(__m128i);
  const std::size_t wide =
      reinterpret_cast<std::uintptr_t>(to) % kWidth == 0 ? from.size() / kWidth * kWidth : 0;
  for (std::size_t i = 0; i < wide; i += kWidth) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + i),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(&from[i])));
  }
  std::ranges::copy(from.subspan(wide), to + wide);
}

void finish_copying() { _mm_sfence(); }
#else
bool has_avx2() { return false; }
void copy_past_the_cache(std::byte* to, storage::Bytes from) { std::ranges::copy(from, to); }
void finish_copying() {}
#endif

}  // namespace

struct Checksum::State {
  XXH3_state_t hash;
};

Checksum::Checksum() : state_(std::make_unique<State>()) { XXH3_64bits_reset(&state_->hash); }

Checksum::~Checksum() = default;

void Checksum::add(storage::Bytes bytes) {
  if (has_avx2()) return update_with_avx2(&state_->hash, bytes.data(), bytes.size());
  XXH3_64bits_update(&state_->hash, bytes.data(), bytes.size());
}

std::string Checksum::text() const {
  return strformat("{:016x}", XXH3_64bits_digest(&state_->hash));
}

std::string checksum_of(storage::Bytes bytes) {
  Checksum checksum;
  checksum.add(bytes);
  return checksum.text();
}

std::string copy_with_checksum(std::byte* to, storage::Bytes from) {
  constexpr std::size_t kFitsTheCache = 8 << 10;
  Checksum checksum;
  for (std::size_t done = 0; done < from.size(); done += kFitsTheCache) {
    const storage::Bytes stretch = from.subspan(done, std::min(kFitsTheCache, from.size() - done));
    copy_past_the_cache(to + done, stretch);
    checksum.add(stretch);
  }
  finish_copying();
  return checksum.text();
}

}  // namespace rankwise::checkpoint
