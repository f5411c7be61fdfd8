#include "data/workers/handoff.h"

#include <algorithm>
#include <cstdint>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace rankwise::data {

void copy_for_another_core(std::span<const std::byte> source, std::byte* target) {
  std::size_t done = 0;
#ifdef __SSE2__
  // Only whole cache lines: a streamed part of one is slower than an ordinary store.
  constexpr std::size_t kLine = 64;
  done = std::min(source.size(), -reinterpret_cast<std::uintptr_t>(target) % kLine);
  std::copy_n(source.data(), done, target);
  for (const std::size_t end = source.size() - (source.size() - done) % kLine; done < end;
       done += sizeof(__m128i)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(target + done),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(source.data() + done)));
  }
#endif
  std::copy_n(source.data() + done, source.size() - done, target + done);
}

void finish_copies() {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

}  // namespace rankwise::data
