#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace rankwise {

/// The element type of an array.
enum class DType : std::uint8_t {
  boolean,
  uint8,
  int8,
  uint16,
  int16,
  uint32,
  int32,
  uint64,
  int64,
  float16,
  bfloat16,
  float32,
  float64,
};

std::size_t size_of(DType type);
/// NumPy's name, such as "float32" or "bool".
std::string_view name_of(DType type);
/// The reverse of name_of. Throws a ConfigError that lists the names.
DType parse_dtype(std::string_view name);

template <class T>
consteval DType dtype_of() {
  using U = std::remove_cv_t<T>;
  if constexpr (std::same_as<U, bool>) {
    return DType::boolean;
  } else if constexpr (std::same_as<U, float>) {
    return DType::float32;
  } else if constexpr (std::same_as<U, double>) {
    return DType::float64;
  } else {
    static_assert(std::integral<U> && sizeof(U) <= 8, "this type has no DType");
    constexpr bool is_signed = std::signed_integral<U>;
    if (sizeof(U) == 1) return is_signed ? DType::int8 : DType::uint8;
    if (sizeof(U) == 2) return is_signed ? DType::int16 : DType::uint16;
    if (sizeof(U) == 4) return is_signed ? DType::int32 : DType::uint32;
    return is_signed ? DType::int64 : DType::uint64;
  }
}

}  // namespace rankwise
