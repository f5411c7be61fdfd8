#include "data/sources/convert.h"

#include <algorithm>
#include <cstring>

#include "data/vectorised.h"
#include "rankwise/error.h"

namespace rankwise::sources {
namespace {

template <class T, bool BigEndian>
[[gnu::always_inline]] inline std::int64_t load_token(const char* stored) {
  T value;
  std::memcpy(&value, stored, sizeof(T));
  if constexpr (BigEndian && sizeof(T) == 2) value = static_cast<T>(__builtin_bswap16(value));
  if constexpr (BigEndian && sizeof(T) == 4) value = static_cast<T>(__builtin_bswap32(value));
  if constexpr (BigEndian && sizeof(T) == 8) value = static_cast<T>(__builtin_bswap64(value));
  return static_cast<std::int64_t>(value);
}

template <class T, bool BigEndian>
RANKWISE_VECTORISED void widen_tokens(const char* __restrict stored, std::int64_t* __restrict out,
                                      std::size_t count) {
  // At -O2, GCC vectorises only loops whose length it knows.
  constexpr std::size_t kBlock = 32;
  for (; count >= kBlock; count -= kBlock, out += kBlock, stored += kBlock * sizeof(T)) {
    for (std::size_t i = 0; i < kBlock; ++i) {
      out[i] = load_token<T, BigEndian>(stored + i * sizeof(T));
    }
  }
  for (std::size_t i = 0; i < count; ++i) {
    out[i] = load_token<T, BigEndian>(stored + i * sizeof(T));
  }
}

template <class T, bool BigEndian>
void widen(const char* stored, std::span<std::int64_t> out) {
  widen_tokens<T, BigEndian>(stored, out.data(), out.size());
  if constexpr (std::same_as<T, std::uint64_t>) {
    if (std::ranges::any_of(out, [](std::int64_t token) { return token < 0; })) {
      throw DataError("has a token that int64 cannot hold");
    }
  }
}

template <class T>
Widen widen_in_order(bool big_endian) {
  return big_endian ? widen<T, (sizeof(T) > 1)> : widen<T, false>;
}

}  // namespace

Widen widen_from(DType type, bool big_endian) {
  switch (type) {
    case DType::uint8: return widen_in_order<std::uint8_t>(big_endian);
    case DType::int8: return widen_in_order<std::int8_t>(big_endian);
    case DType::uint16: return widen_in_order<std::uint16_t>(big_endian);
    case DType::int16: return widen_in_order<std::int16_t>(big_endian);
    case DType::uint32: return widen_in_order<std::uint32_t>(big_endian);
    case DType::int32: return widen_in_order<std::int32_t>(big_endian);
    case DType::uint64: return widen_in_order<std::uint64_t>(big_endian);
    case DType::int64: return widen_in_order<std::int64_t>(big_endian);
    default: return nullptr;
  }
}

void swap_bytes(std::span<std::byte> elements, std::size_t element_bytes) {
  if (element_bytes == 1) return;
  for (std::size_t i = 0; i < elements.size(); i += element_bytes) {
    std::ranges::reverse(elements.subspan(i, element_bytes));
  }
}

}  // namespace rankwise::sources
